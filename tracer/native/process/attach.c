#include "attach.h"

#include <stdatomic.h>
#include <string.h>

#include "abi.h"
#include "core/libraries.h"
#include "real.h"
#include "scope.h"
#include "slots.h"

static _Atomic bool attached;

// Through dlsym and dlclose we learn of libraries that come and go.
static bool is_wanted(const void *ours, const char *name) {
    return gt_is_stand_in(ours) || !strcmp(name, "dlsym") || !strcmp(name, "dlclose") ||
           !strncmp(name, "roctx", strlen("roctx"));
}

static void redirect(const gt_slot *slot) {
    const void *ours = slot->relocation->r_addend ? NULL : gt_our_export(slot->name);
    if (!ours || !is_wanted(ours, slot->name)) return;
    if (gt_definition(slot->library, "gemmtrace_visit_libraries")) return;  // one of our libraries
    const char *held = gt_slot_read(slot);
    const struct link_map *definer = gt_module_of(held, &(Dl_info){0});
    if (!definer || held == ours) return;  // as for a weak reference to nothing
    // A slot that is bound lazily points into its own library until the first call.
    if (definer != slot->library || held == gt_exported(definer, slot->name))
        gt_real_note(slot->library, slot->name, held);
    gt_slot_write(slot, ours);
}

bool gt_attach_to_new_libraries(void) {
    if (attached) gt_visit_new_slots(redirect);
    return attached;
}

// Not to be called if we were preloaded.
GT_EXPORT void gemmtrace_attach(void) {
    if (!atomic_exchange(&attached, true)) gt_forget_visited_slots();
    gt_attach_to_new_libraries();
}
