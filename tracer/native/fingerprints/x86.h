// Finds where an x86-64 instruction ends, and which of its bytes may hold an address.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int size;
    int head;  // the bytes before the displacement and the immediate, which end it
    int displacement_size, immediate_size;
    int64_t displacement, immediate;
    bool is_rip_relative;  // whether the displacement counts from the instruction's end
    bool is_branch;        // whether the immediate does
    bool is_call;
    int float_size;  // of the operand of a scalar SSE or AVX instruction, else 0
} gt_instruction;

// False for bytes that are no instruction, or that are cut off after `room`.
bool gt_x86_decode(const uint8_t *code, size_t room, gt_instruction *instruction);
