#include "supply.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/symbols.h"
#include "paths.h"

// Longer than the supplier lets compiling and the GPU's trial take.
static const int64_t PATIENCE_NS = 1200 * INT64_C(1000000000);

static const gt_plan no_images;
static _Atomic(const gt_plan *) supplied = &no_images;
static _Atomic(const char *) refusal;

const gt_plan *gt_supplied(void) { return supplied; }

const char *gt_supply_refusal(void) { return refusal; }

// Fails where nobody listens, as on another host.
static int connect_to(const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, name, length);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    int peer = length ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (peer < 0) return -1;
    struct ucred owner;  // once its supplier has gone, another user could take the name
    if (!TEMP_FAILURE_RETRY(connect(peer, (struct sockaddr *)&address, size)) &&
        !getsockopt(peer, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof owner}) &&
        owner.uid == geteuid())
        return peer;
    close(peer);
    return -1;
}

static void read_to_end(int peer, FILE *into) {
    char block[4096];
    for (int64_t deadline_ns = gt_now_ns() + PATIENCE_NS; gt_now_ns() < deadline_ns;) {
        if (poll(&(struct pollfd){peer, POLLIN, 0}, 1, 1000) <= 0) continue;
        ssize_t count = TEMP_FAILURE_RETRY(recv(peer, block, sizeof block, 0));
        if (count <= 0) return;
        fwrite(block, 1, count, into);
    }
}

// The images in the supplier's answer, or null if there was none.
static const gt_plan *ask(const gt_plan *plan, gt_request kind, const gt_gpu *gpu,
                          const char *text) {
    int peer = connect_to(plan->supplier);
    if (peer < 0) return NULL;
    char request[PATH_MAX + 2] = {kind, gpu->vendor->backend}, *answer = NULL;
    size_t length = 2 + strnlen(text, PATH_MAX), size = 0;
    memcpy(request + 2, text, length - 2);
    FILE *stream = open_memstream(&answer, &size);
    if (stream && TEMP_FAILURE_RETRY(send(peer, request, length, MSG_NOSIGNAL)) > 0 &&
        !shutdown(peer, SHUT_WR))
        read_to_end(peer, stream);
    if (stream) fclose(stream);
    close(peer);
    const gt_plan *given = size ? gt_plan_of_images(answer, size) : NULL;
    free(answer);
    return given;
}

void gt_supply_refused(const gt_plan *plan, const gt_gpu *gpu, int status) {
    const char *name = NULL;
    if (!gpu->error_name || gpu->error_name(status, &name) || !name) name = "an unknown error";
    refusal = name;
    ask(plan, GT_REQUEST_REFUSED, gpu, name);
}

// The library by which its installation is known, or "" if that cannot be found.
static void find_anchor(const gt_gpu *gpu, char path[PATH_MAX]) {
    const void *symbol = gt_symbol_find(gpu->module_load, gpu->vendor->anchor_symbol);
    const struct link_map *module = gt_module_of(symbol, &(Dl_info){0});
    if (!module || !realpath(module->l_name, path)) *path = '\0';
}

static bool has_image_for(const gt_plan *plan, gt_backend backend, const char *anchor) {
    for (const gt_image *image = plan->images; image < plan->images + plan->image_count; image++) {
        if (image->backend == backend && (!*anchor || strstr(anchor, image->toolkit))) return true;
    }
    return false;
}

// The program may renumber its devices, so we let the driver say which image fits this one.
const gt_image *gt_supply_image(const gt_plan *plan, gt_context *context) {
    const gt_gpu *gpu = context->gpu;
    gt_backend backend = gpu->vendor->backend;
    // With nobody to ask, the plan's images serve: they are in a form that any release loads.
    const gt_plan *from = plan, *given;
    if (*plan->supplier) {
        char anchor[PATH_MAX];
        find_anchor(gpu, anchor);
        if (!has_image_for(plan, backend, anchor) &&
            (given = ask(plan, GT_REQUEST_KERNELS, gpu, anchor)))
            from = supplied = given;
    }
    int status = 0;
    for (const gt_image *image = from->images; image < from->images + from->image_count; image++) {
        if (image->backend == backend && !(status = gt_load_paths(image, context))) return image;
    }
    if (status) gt_supply_refused(plan, gpu, status);
    return NULL;
}
