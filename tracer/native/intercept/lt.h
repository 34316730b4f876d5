// Calls to cuBLASLt and hipBLASLt, whose arguments are inside descriptors.
#pragma once
#include "core/call.h"

// Reads only the call's sizes and A's type, in a seventh of the time. Returns whether it could.
bool gt_lt_size(gt_call *call);

// Fills in the call from its descriptors. One that they do not describe in our terms is opaque.
void gt_lt_describe(gt_call *call);

// cuBLASLt's getters, and our own record of what hipBLASLt's setters were given. An attribute
// that was never set is an error here, and leaves `value` alone.
typedef int gt_lt_getter(void *descriptor, int attribute, void *value, size_t size,
                         size_t *written);
gt_lt_getter gt_hipblaslt_attribute;

// Whether a hipBLASLt descriptor has an attribute that we do not know, with a value other than 0.
bool gt_hipblaslt_is_exotic(void *descriptor);
