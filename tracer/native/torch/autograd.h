// Remembers the nest in which each autograd node was made, and finds the node that is running.
//
// A node is known by the number of the thread that made it, and by its place among that thread's
// nodes. PyTorch's profiler links the two passes in the same way.
#pragma once
#include <link.h>

#include "nests.h"

// False if libtorch_cpu lacks a function that we need.
bool gt_autograd_bind(const struct link_map *library);

// Is called by the thread that is making a node.
void gt_node_note(uint64_t sequence_number, gt_nest nest);

// Whether the calling thread is running a node, and if so the nest in which that was made.
bool gt_node_here(gt_nest *nest);
