#include "agent/host/topology.h"

#if HAVE_HWLOC
#include <hwloc.h>

void topology_walk(uint32_t pid, cpu_visitor *visit, void *context)
{
    /* hwloc's GPU and PCI plug-ins would load megabytes of libraries. */
    setenv("HWLOC_PLUGINS_PATH", "", true);
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) < 0)
        return;
    hwloc_topology_set_pid(topology, (pid_t)pid);
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    /* The x86 component would run the agent on each of the job's CPUs in turn. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");

    bool is_loaded = hwloc_topology_load(topology) == 0;
    for (hwloc_obj_t cpu = NULL; is_loaded && (cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu));) {
        const struct hwloc_obj *core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, cpu);
        const struct hwloc_obj *package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, cpu);
        visit(context, &(struct cpu_place){.cpu = cpu->os_index,
                                           .core = (core ? core : cpu)->logical_index,
                                           .has_package = package != NULL,
                                           .package = package ? package->logical_index : 0});
    }
    hwloc_topology_destroy(topology);
}
#else
void topology_walk(uint32_t pid, cpu_visitor *visit, void *context)
{
    (void)pid, (void)visit, (void)context;
}
#endif
