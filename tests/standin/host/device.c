// The device as a whole: its lock, its description, and the lifetime of its objects.
#include <pthread.h>

#include "runtime.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned epoch;

void enter(void) { pthread_mutex_lock(&lock); }

int leave(int status) {
    pthread_mutex_unlock(&lock);
    return remember(status);
}

void *new_object(size_t bytes) {
    Object *object = allocate(bytes);
    object->epoch = epoch;
    return object;
}

bool is_alive(const Object *object) { return object->epoch == epoch && !object->destroyed; }

void require_alive(const Object *object, const char *kind) {
    if (!object) die("null %s", kind);
    if (!is_alive(object))
        die("%s used after %s", kind, object->destroyed ? "it was destroyed" : "hipDeviceReset");
}

const char *standin_architecture(void) {
    const char *name = getenv("STANDIN_ARCH");
    return name ? name : "gfx942:sramecc+:xnack-";
}

int describe_device(Properties *properties) {
    strcpy(properties->name, "stand-in");
    snprintf(properties->architecture, sizeof properties->architecture, "%s",
             standin_architecture());
    properties->processors = 4;
    return HIP_SUCCESS;
}

int hipDeviceSynchronize(void) {
    enter();
    int status = check_device_wait();
    if (status == HIP_SUCCESS) drain_all();
    return leave(status);
}

int hipDeviceReset(void) {
    enter();
    drain_all();
    drop_all_streams();
    free_all_memory();
    epoch++;
    return leave(HIP_SUCCESS);
}
