#include "weak.h"

#include "abi.h"
#include "core/keep.h"
#include "scope.h"
#include "slots.h"

static void unbind(const gt_slot *slot) {
    if (ELF64_ST_BIND(slot->symbol->st_info) != STB_WEAK || slot->symbol->st_shndx != SHN_UNDEF)
        return;
    ElfW(Sxword) addend = slot->relocation->r_addend;
    if (gt_is_stand_in(gt_slot_read(slot) - addend) && !gt_is_global(slot->name) &&
        !gt_is_local_to(slot->library, slot->name)) {
        gt_slot_write(slot, (void *)addend);
    }
}

void gt_unbind_weak_references(void) { gt_visit_new_slots(unbind); }

// The C runtime's start-up code in every library calls this function, if there is one, after the
// library is bound and before its constructors run. It is meant for gprof, whose programs bring
// their own. A wrapper of dlopen would come too late, and would lose the caller's RPATH.
GT_EXPORT void __gmon_start__(void) {
    gt_keep_note_loader();
    gt_unbind_weak_references();
}

__attribute__((constructor)) static void start(void) {
    gt_keep_note_loader();
    gt_unbind_weak_references();
}
