// Reads strings and dictionaries, and checks a stack, without trusting any address.
#include <limits.h>
#include <stdlib.h>
#include <time.h>
#include <wchar.h>

#include "core/symbols.h"
#include "cpython.h"

// The bits of tp_flags that mark a built-in type and its subclasses.
enum { BYTES = 1 << 27, STRING = 1 << 28, DICTIONARY = 1 << 29 };

// 0 if it cannot be read.
static uintptr_t word_at(gt_peeker *peeker, const char *object, int64_t offset) {
    return gt_peek_word(peeker, object + offset);
}

static char *pointer_at(gt_peeker *peeker, const char *object, int64_t offset) {
    return (char *)word_at(peeker, object, offset);
}

static const char *type_of(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *object) {
    return pointer_at(peeker, object, py->header - 8);
}

static bool is_a(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *object, int kind) {
    enum { FLAGS = 152 };
    return word_at(peeker, type_of(py, peeker, object), py->header + FLAGS) & kind;
}

static bool code_fits(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *code,
                      const void *code_type) {
    return type_of(py, peeker, code) == code_type &&
           is_a(py, peeker, pointer_at(peeker, code, py->code.name), STRING) &&
           is_a(py, peeker, pointer_at(peeker, code, py->code.filename), STRING) &&
           is_a(py, peeker, pointer_at(peeker, code, py->code.linetable), BYTES);
}

int gt_py_check_stack(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *frame,
                      const void *code_type) {
    enum { ENOUGH = 64 };
    int count = 0;
    for (int depth = 0; frame && depth < ENOUGH; depth++) {
        _Alignas(void *) char copy[112];
        size_t size = py->minor < 11 ? py->frame.instruction + sizeof(int) : py->frame.owner + 1u;
        if (!gt_peek(peeker, frame, copy, size)) return -1;
        const gt_py_object *code = gt_py_code(py, copy);
        if (code && !code_fits(py, peeker, code, code_type)) return -1;
        count += code != NULL;
        frame = GT_PY_MEMBER(char *, copy, py->frame.previous);
    }
    return frame && !count ? -1 : count;
}

static bool file_names_are_utf8(void) {
    const char **name = gt_symbol_global(RTLD_DEFAULT, "Py_FileSystemDefaultEncoding");
    return !name || !*name || !strcmp(*name, "utf-8");
}

// Returns the end of what it wrote, or null for a character that the encoding lacks.
static char *encode(uint32_t character, char *out) {
    // Python keeps a byte that it could not decode as one of these surrogates.
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *out = (char)character;
        return out + 1;
    }
    if (character >= 0xd800 && character <= 0xdfff) return NULL;
    if (!file_names_are_utf8()) {
        size_t size = wcrtomb(out, character, &(mbstate_t){0});
        return size == (size_t)-1 ? NULL : out + size;
    }
    int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *out++ = (char)(0xff80 >> more | character >> 6 * more);
    while (more--) *out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return out;
}

char *gt_py_text(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *string) {
    enum { LENGTH = 0, STATE = 16, COMPACT = 8, ASCII = 16, MAX_LENGTH = 1 << 20 };
    if (!is_a(py, peeker, string, STRING)) return NULL;
    size_t length = word_at(peeker, string, py->header + LENGTH);
    uintptr_t state = word_at(peeker, string, py->header + STATE) >> py->text.kind_bit;
    size_t width = state & 7;
    const char *from = !(state & COMPACT) ? pointer_at(peeker, string, py->text.compact)
                       : state & ASCII    ? string + py->text.ascii
                                          : string + py->text.compact;
    if (length > MAX_LENGTH || (width != 1 && width != 2 && width != 4)) return NULL;
    char *text = malloc(length * MB_LEN_MAX + 1), *end = text, piece[256];
    for (size_t at = 0, size = length * width; end && at < size; at += width) {
        size_t within = at % sizeof piece,
               wanted = size - at < sizeof piece ? size - at : sizeof piece;
        uint32_t character = 0;
        bool is_read = within || gt_peek(peeker, from + at, piece, wanted);
        if (is_read) memcpy(&character, piece + within, width);
        end = is_read ? encode(character, end) : NULL;
    }
    char *copy = end ? strndup(text, end - text) : NULL;
    free(text);
    return copy;
}

typedef struct {
    const char *first_key;  // each key is followed by its value
    size_t count, stride;
} entries;

// The entries of a PyDictKeysObject follow its indices. Some start with a hash.
static entries entries_of(const gt_py_layout *py, gt_peeker *peeker, const char *keys) {
    if (py->minor < 11) {
        enum { SIZE = 8, COUNT = 32, INDICES = 40 };
        size_t size = word_at(peeker, keys, SIZE), width = size <= 0xff     ? 1
                                                           : size <= 0xffff ? 2
                                                                            : 4;
        return (entries){keys + INDICES + size * width + 8, word_at(peeker, keys, COUNT), 24};
    }
    enum { SIZES_AND_KIND = 8, COUNT = 24, INDICES = 32 };
    uintptr_t bytes = word_at(peeker, keys, SIZES_AND_KIND);
    size_t index_bytes = (size_t)1 << (bytes >> 8 & 31), hash_bytes = bytes >> 16 & 0xff ? 0 : 8;
    return (entries){keys + INDICES + index_bytes + hash_bytes, word_at(peeker, keys, COUNT),
                     16 + hash_bytes};
}

// False if another thread was changing the dictionary, so that the answer may be wrong.
static bool look_up_name(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *globals,
                         char **name) {
    enum { USED = 0, KEYS = 16, VALUES = 24 };
    const char *members = globals + py->header;
    const char *const volatile *table = (const void *)(members + KEYS), *keys = *table;
    entries all = entries_of(py, peeker, keys);
    size_t i = 0;
    *name = NULL;
    for (; i < all.count; i++) {
        const gt_py_object *key = pointer_at(peeker, all.first_key, i * all.stride);
        bool is_name = gt_py_equals(py, peeker, key, "__name__");
        // At every step, as a table that is freed soon gives its address to a later one.
        if (*table != keys) return false;
        if (is_name) break;
    }
    if (entries_of(py, peeker, keys).first_key != all.first_key) return false;
    // While a dictionary grows, it has a new table that does not yet count its entries.
    if (i == all.count) return all.count >= word_at(peeker, members, USED) && *table == keys;
    // An instance's dictionary shares its keys, and keeps its values apart.
    const char *values = pointer_at(peeker, members, VALUES);
    const char *slot =
        values ? values + 8 * (i + (py->minor >= 13)) : all.first_key + i * all.stride + 8;
    const gt_py_object *value = pointer_at(peeker, slot, 0);
    *name = gt_py_text(py, peeker, value);
    return (value || values) && value == pointer_at(peeker, slot, 0) && *table == keys;
}

char *gt_py_module_name(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *frame) {
    enum { TRIES = 1000 };
    const gt_py_object *globals = GT_PY_MEMBER(char *, frame, py->frame.globals);
    for (int i = 0; i < TRIES && is_a(py, peeker, globals, DICTIONARY); i++) {
        char *name;
        if (look_up_name(py, peeker, globals, &name)) return name;
        free(name);
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
    return NULL;
}

bool gt_py_equals(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *string,
                  const char *text) {
    char found[32];
    size_t size = strlen(text) + 1;
    return string && size <= sizeof found &&
           gt_peek(peeker, string + py->text.ascii, found, size) && !memcmp(found, text, size);
}

static bool peek_all(gt_peeker *peeker, const char *from, void *to, size_t size) {
    for (size_t at = 0; at < size; at += PIPE_BUF) {
        if (!gt_peek(peeker, from + at, (char *)to + at,
                     size - at < PIPE_BUF ? size - at : PIPE_BUF))
            return false;
    }
    return true;
}

static gt_py_dict *copy_items(const gt_py_layout *py, gt_peeker *peeker, const char *members) {
    enum { USED = 0, KEYS = 16, VALUES = 24, MAX_ITEMS = 1 << 20 };
    const char *keys = pointer_at(peeker, members, KEYS);
    const char *values = pointer_at(peeker, members, VALUES);
    entries all = entries_of(py, peeker, keys);
    if (all.count > MAX_ITEMS) return NULL;
    const char *first_value = values ? values + 8 * (py->minor >= 13) : all.first_key + 8;
    size_t step = all.stride / 8, value_step = values ? 1 : step, words = all.count * step;
    gt_py_dict *dict = malloc(sizeof *dict + all.count * sizeof *dict->items);
    uintptr_t *copy = malloc((words + all.count + 1) * 8),
              *copied_values = copy + (values ? words : 1);
    // An entry's hash comes before its key, so the last entry ends that much sooner.
    bool is_whole = dict && copy &&
                    peek_all(peeker, all.first_key, copy, words ? (words - step + 2) * 8 : 0) &&
                    (!values || peek_all(peeker, first_value, copied_values, all.count * 8));
    if (is_whole) {
        *dict = (gt_py_dict){
            {members + KEYS, (uintptr_t)keys}, {members + VALUES, (uintptr_t)values}, 0};
        for (size_t i = 0; i < all.count; i++) {
            gt_py_item item = {{all.first_key + i * all.stride, copy[i * step]},
                               {first_value + i * value_step * 8, copied_values[i * value_step]}};
            if (item.key.word && item.value.word) dict->items[dict->count++] = item;
        }
        is_whole = dict->count == word_at(peeker, members, USED) &&
                   keys == pointer_at(peeker, members, KEYS);
    }
    free(copy);
    if (!is_whole) free(dict);
    return is_whole ? dict : NULL;
}

gt_py_dict *gt_py_items(const gt_py_layout *py, gt_peeker *peeker, const gt_py_object *dictionary) {
    enum { TRIES = 10 };
    if (!is_a(py, peeker, dictionary, DICTIONARY)) return calloc(1, sizeof(gt_py_dict));
    gt_py_dict *dict = NULL;
    for (int i = 0; i < TRIES && !dict; i++) dict = copy_items(py, peeker, dictionary + py->header);
    return dict;
}

const gt_py_item *gt_py_find(const gt_py_layout *py, gt_peeker *peeker, const gt_py_dict *dict,
                             const char *key) {
    for (const gt_py_item *item = dict->items; item < dict->items + dict->count; item++) {
        if (gt_py_equals(py, peeker, (const gt_py_object *)item->key.word, key)) return item;
    }
    return NULL;
}
