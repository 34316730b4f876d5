#include "scope.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "core/keep.h"
#include "core/libraries.h"

static bool has_started;

__attribute__((constructor)) static void start(void) { has_started = true; }

const void *gt_our_export(const char *name) {
    extern const char __ehdr_start[] __attribute__((visibility("hidden")));
    const struct link_map ours = {.l_addr = (ElfW(Addr))__ehdr_start, .l_ld = _DYNAMIC};
    return gt_exported(&ours, name);
}

bool gt_is_global(const char *name) {
    void *found = dlsym(RTLD_NEXT, name);
    // As the loader keeps a library that another is bound to. At start-up, that would run its
    // constructors too early.
    if (has_started) gt_keep_library(found);
    dlerror();
    return found;
}

typedef struct {
    const struct link_map *library;
    bool marked;
} node;

typedef struct {
    node *user, *needed;
} edge;

typedef struct {
    node *nodes;
    edge *edges;
    size_t node_count, edge_count;
} graph;

static const char *text_at(const struct link_map *library, ElfW(Addr) offset) {
    return offset ? (const char *)gt_dynamic_table(library, DT_STRTAB) + offset : "";
}

static bool is_need(const ElfW(Dyn) * entry) {
    return entry->d_tag == DT_NEEDED || entry->d_tag == DT_FILTER || entry->d_tag == DT_AUXILIARY;
}

// Null for a library that was first loaded through a link of another name.
static node *node_named(const graph *g, const char *name) {
    for (node *n = g->nodes; n < g->nodes + g->node_count; n++) {
        if (gt_is_named(n->library, name)) return n;
    }
    return NULL;
}

// Which library needs which. False if that cannot be told in full.
static bool read_graph(graph *g, const struct link_map *program) {
    size_t libraries = 0, needs = 0;
    for (const struct link_map *l = program; l; l = l->l_next, libraries++) {
        for (const ElfW(Dyn) *entry = l->l_ld; entry && entry->d_tag; entry++)
            needs += is_need(entry);
    }
    g->nodes = malloc(libraries * sizeof(node)), g->edges = malloc(needs * sizeof(edge));
    if (!g->nodes || !g->edges) return false;
    for (const struct link_map *l = program; l; l = l->l_next)
        g->nodes[g->node_count++] = (node){l, false};
    for (node *n = g->nodes; n < g->nodes + g->node_count; n++) {
        for (const ElfW(Dyn) *entry = n->library->l_ld; entry && entry->d_tag; entry++) {
            if (!is_need(entry)) continue;
            node *needed = node_named(g, text_at(n->library, entry->d_un.d_val));
            if (!needed) return false;
            g->edges[g->edge_count++] = (edge){n, needed};
        }
    }
    return true;
}

typedef enum { TO_NEEDED, TO_USERS } spreading;

// Marks all that the marked libraries need, or all that need them, at any distance.
static void spread(graph *g, spreading direction) {
    for (bool grew = true; grew;) {
        grew = false;
        for (edge *e = g->edges; e < g->edges + g->edge_count; e++) {
            node *from = direction == TO_NEEDED ? e->user : e->needed;
            node *to = direction == TO_NEEDED ? e->needed : e->user;
            if (from->marked && !to->marked) grew = to->marked = true;
        }
    }
}

static bool defines(const struct link_map *library, const char *name) {
    const void *address = gt_exported(library, name);
    return address && !gt_is_stand_in(address);
}

static bool has_in_scope(graph *g, const struct link_map *asker, const char *name) {
    node *own = g->nodes, *end = g->nodes + g->node_count;
    while (own < end && own->library != asker) own++;
    // What was loaded with the program has only the global scope.
    g->nodes->marked = true;
    spread(g, TO_NEEDED);
    if (own == end || own->marked) return false;
    for (node *n = g->nodes; n < end; n++) n->marked = n == own;
    spread(g, TO_USERS);
    spread(g, TO_NEEDED);
    for (node *n = g->nodes; n < end; n++) {
        if (n->marked && defines(n->library, name)) return true;
    }
    return false;
}

typedef struct {
    const struct link_map *asker;
    const char *name;
    bool answer;
} question;

static void answer(const struct link_map *program, void *data) {
    question *q = data;
    const struct link_map *definer = program;
    while (definer && !defines(definer, q->name)) definer = definer->l_next;
    if (!definer || q->asker == program) return;
    graph g = {0};
    q->answer = !read_graph(&g, program) || has_in_scope(&g, q->asker, q->name);
    free(g.nodes), free(g.edges);
}

bool gt_is_local_to(const struct link_map *library, const char *name) {
    question q = {library, name, false};
    if (library) gt_with_libraries(answer, &q);
    return q.answer;
}
