/* The topology: each core, its processing units, and the threads that ran on them. */
#include "aggregator/query/placement.h"
#include "aggregator/snapshot/page.h"

static const struct stay *pack_unit(struct page *page, const struct placement *placement, const struct stay *first,
                                    double core_weight)
{
    struct packer *packer = page->packer;
    double weight;
    const struct stay *end = placement_run_end(placement, first, true, &weight);
    uint32_t top = page->rollup->query->top;
    pack_map(packer, NULL);
    pack_uint(packer, "cpu", first->place.cpu);
    pack_double(packer, "share_pct", 100 * weight / core_weight);
    pack_array(packer, "threads");
    for (const struct stay *stay = first; stay < end && (!top || (size_t)(stay - first) < top) && page_has_room(page);
         stay++) {
        pack_map(packer, NULL);
        page_thread_identity(page, stay->thread);
        pack_double(packer, "share_pct", 100 * stay->weight / weight);
        pack_end(packer);
    }
    pack_end(packer);
    pack_end(packer);
    return end;
}

/* Returns how many cores there was no room for. */
static size_t pack_cores_of(struct page *page, const struct node *node, const struct placement *placement)
{
    struct packer *packer = page->packer;
    size_t omitted = 0;
    for (const struct stay *stay = placement->stays.items, *end; stay < placement->stays.items + placement->stays.count;
         stay = end) {
        double weight;
        end = placement_run_end(placement, stay, false, &weight);
        if (!page_has_room(page)) {
            omitted++;
            continue;
        }
        pack_map(packer, NULL);
        pack_string(packer, "node", node->name);
        pack_rounded(packer, "package", stay->place.has_package ? (double)stay->place.package : NAN);
        pack_uint(packer, "core", stay->place.core);
        pack_double(packer, "share_pct", 100 * weight / placement->weight);
        pack_array(packer, "pus");
        while (stay < end)
            stay = pack_unit(page, placement, stay, weight);
        pack_end(packer);
        pack_end(packer);
    }
    return omitted;
}

void cores_pack(struct page *page)
{
    const struct rollup *rollup = page->rollup;
    struct placement placement = {.rollup = rollup};
    page_open_list(page, "cores");
    size_t omitted = 0, nodes_left = page_row_limit(page);
    for (size_t i = 0; i < rollup->nodes.count && nodes_left && page_has_room(page); i++) {
        if (placement_read(&placement, &rollup->nodes.items[i])) {
            omitted += pack_cores_of(page, rollup->nodes.items[i].node, &placement);
            nodes_left--;
        }
    }
    page_close_list(page, omitted);
    placement_free(&placement);
}
