#include "agent/loops/helper/graph.h"

void graph_connect(struct graph *graph, uint32_t from, uint32_t to)
{
    struct node *nodes = graph->nodes.items;
    *array_push(NULL, &graph->edges) = (struct edge){from, to, nodes[from].first_out, nodes[to].first_in};
    nodes[from].first_out = nodes[to].first_in = (uint32_t)graph->edges.count - 1;
}

struct graph graph_make(const struct code *code)
{
    struct graph graph = {0};
    size_t count = code->instructions.count;
    for (size_t i = 0; i < count; i++)
        *array_push(NULL, &graph.nodes) = (struct node){NOWHERE, NOWHERE};
    for (uint32_t at = 0; at < count; at++) {
        enum flow flow = code->instructions.items[at].flow;
        uint32_t target = code_find(code, code->instructions.items[at].target);
        if ((flow == FLOW_BRANCH || flow == FLOW_JUMP) && target != NOWHERE)
            graph_connect(&graph, at, target);
        if ((flow == FLOW_NEXT || flow == FLOW_CALL || flow == FLOW_BRANCH) && at + 1 < count)
            graph_connect(&graph, at, at + 1);
    }
    return graph;
}

void graph_free(struct graph *graph)
{
    array_free(NULL, &graph->nodes);
    array_free(NULL, &graph->edges);
}
