// The HIP calls that are the same whatever does the work.
#include "hip.h"

static _Thread_local int last_error;

int remember(int status) {
    if (status != HIP_SUCCESS && status != HIP_NOT_READY) last_error = status;
    return status;
}

int hipPeekAtLastError(void) { return last_error; }

int hipGetLastError(void) {
    int status = last_error;
    last_error = HIP_SUCCESS;
    return status;
}

const char *hipGetErrorString(int status) {
    static _Thread_local char text[32];
    snprintf(text, sizeof text, "HIP error %d", status);
    return text;
}

int hipGetDeviceCount(int *count) {
    Properties properties;
    int status = describe_device(&properties);
    *count = status == HIP_SUCCESS;
    return remember(status);
}

int hipGetDevice(int *device) {
    *device = 0;
    return HIP_SUCCESS;
}

int hipSetDevice(int device) { return remember(device ? HIP_INVALID_DEVICE : HIP_SUCCESS); }

int hipGetDevicePropertiesR0600(Properties *properties, int device) {
    memset(properties, 0, sizeof *properties);
    return remember(device ? HIP_INVALID_DEVICE : describe_device(properties));
}

int hipMemcpyHtoD(void *to, const void *from, size_t bytes) {
    return hipMemcpy(to, from, bytes, HOST_TO_DEVICE);
}

int hipMemcpyDtoH(void *to, const void *from, size_t bytes) {
    return hipMemcpy(to, from, bytes, DEVICE_TO_HOST);
}

EXPORT int hipStreamCreate(Stream **stream) { return hipStreamCreateWithFlags(stream, 0); }

EXPORT int hipEventCreate(Event **event) { return hipEventCreateWithFlags(event, 0); }

EXPORT int hipGraphInstantiate(Graph **executable, Graph *graph, void **bad_node, char *log,
                               size_t log_bytes) {
    if (bad_node) *bad_node = NULL;
    if (log && log_bytes) *log = '\0';
    return hipGraphInstantiateWithFlags(executable, graph, 0);
}
