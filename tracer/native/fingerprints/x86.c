#include "x86.h"

#include <string.h>

// What follows each opcode, from the opcode maps in volume 2 of Intel's manual:
//   .  nothing        m  ModRM            B, Z  ModRM, and an immediate as for b or z
//   b, w, e, o        an immediate of 1, 2, 3 or 8 bytes
//   z  one of 2 or 4 bytes, by the operand size        v  of 2, 4 or 8
//   j, J              a branch of 1 or 4 bytes         T  as B or Z for `test`, else as m
//   p  a prefix       r  REX              0, 8, A      another map: 0F, 0F38 or 0F3A
//   2, 3, 4           a VEX or EVEX prefix of so many bytes        x  invalid
static const char one_byte[] =
    "mmmmbzxxmmmmbzx0mmmmbzxxmmmmbzxxmmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"
    "rrrrrrrrrrrrrrrr................xx4mppppzZbB....jjjjjjjjjjjjjjjj"
    "BZxBmmmmmmmmmmmm..........x.....oooo....bz......bbbbbbbbvvvvvvvv"
    "BBw.32BZe.w..bx.mmmmxxx.mmmmmmmmjjjjbbbbJJxj....p.pp..TT......mm";
static const char two_bytes[] =
    "mmmmx.....x.xm.Bmmmmmmmmmmmmmmmmmmmmxxxxmmmmmmmm......x.8xAxxxxx"
    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmBBBBmmm.mmxxmmmm"
    "JJJJJJJJJJJJJJJJmmmmmmmmmmmmmmmm...mBmxx...mBmmmmmmmmmmmmmBmmmmm"
    "mmBmBBBm........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm";

static int64_t signed_at(const uint8_t *bytes, int size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return size ? (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size) : 0;
}

// Reads the prefixes and the opcode. Returns its letter in the maps.
static char read_opcode(const uint8_t **cursor, int *operand_size, gt_instruction *out) {
    enum { MAX_PREFIXES = 14 };
    const uint8_t *at = *cursor;
    for (; strchr("pr", one_byte[*at]) && at < *cursor + MAX_PREFIXES; at++) {
        if (*at == 0x66) *operand_size = 2;
        if ((*at & 0xf8) == 0x48) *operand_size = 8;
        if (*at == 0xf2 || *at == 0xf3) out->float_size = *at == 0xf2 ? 8 : 4;
    }
    char form = one_byte[*at];
    out->is_call = *at == 0xe8 || (*at == 0xff && (at[1] >> 3 & 7) == 2);
    if (form == 'T') form = at[1] >> 3 & 6 ? 'm' : *at & 1 ? 'Z' : 'B';
    if (form == '0') {
        form = two_bytes[*++at];
        if (form == '8' || form == 'A') at++, form = form == '8' ? 'm' : 'B';
    } else if (strchr("234", form)) {
        int map = form == '2' ? 1 : at[1] & 7, prefix = at[form == '2' ? 1 : 2] & 3;
        out->float_size = prefix == 3 ? 8 : prefix == 2 ? 4 : 0;
        at += form - '0';
        form = map == 3 || (map == 1 && two_bytes[*at] == 'B') ? 'B'
               : map == 1 && *at == 0x77                       ? '.'
                                                               : 'm';
    }
    *cursor = at + 1;
    return form;
}

bool gt_x86_decode(const uint8_t *code, size_t room, gt_instruction *out) {
    uint8_t bytes[40] = {0};
    memcpy(bytes, code, room < 15 ? room : 15);
    const uint8_t *at = bytes;
    int operand_size = 4;
    *out = (gt_instruction){0};
    char form = read_opcode(&at, &operand_size, out);
    if (strchr("mBZ", form)) {
        int mode = *at >> 6, base = *at++ & 7;
        out->is_rip_relative = mode == 0 && base == 5;
        if (mode != 3 && base == 4) base = *at++ & 7;
        out->displacement_size = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    }
    static const char sizes[128] = {
        ['b'] = 1, ['B'] = 1, ['j'] = 1, ['w'] = 2, ['e'] = 3, ['J'] = 4, ['o'] = 8};
    out->immediate_size = form == 'v'          ? operand_size
                          : strchr("zZ", form) ? (operand_size == 2 ? 2 : 4)
                                               : sizes[(int)form];
    out->is_branch = strchr("jJ", form);
    out->head = at - bytes;
    out->size = out->head + out->displacement_size + out->immediate_size;
    out->displacement = signed_at(at, out->displacement_size);
    out->immediate = signed_at(at + out->displacement_size, out->immediate_size);
    return !strchr("xpr", form) && (size_t)out->size <= room;
}
