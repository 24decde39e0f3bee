/* The first view: what is wrong, how much, and where the time goes. */

const POOR_BALANCE = 0.9, MUCH_WAITING_PCT = 10, FINDINGS_AT_FIRST = 5, FIRST_SITES = 8, OVERVIEW_MAP_MAX = 1024;

/** @param {Finding} finding */
function findingItem({kind, text, saving_ns}) {
    return html("li", {},
        html("span.tag.gone", {}, kind.replaceAll("_", " ")),
        html("p", {}, text),
        exceeds(saving_ns, 0) &&
            html("span.saving", {}, html("small", {}, "up to"), html("b", {}, timeLabel(saving_ns))));
}

/** @param {Job} job */
function findingCard({findings}) {
    const shown = choices.opened.has("findings") ? findings : findings.slice(0, FINDINGS_AT_FIRST);
    if (!findings.length)
        return html("p.calm", {}, "No findings in this window.");
    return card("Findings", "by the time that mending them could save", html("ol.findings", {}, shown.map(findingItem)),
        findings.length > FINDINGS_AT_FIRST &&
            note(foldButton("findings", {}, `${findings.length - FINDINGS_AT_FIRST} more`)));
}

/** @param {Job} job */
function verdictTiles({summary, unit}) {
    const {load_balance: balance, gpu_load_balance: gpuBalance, load_balance_within_noise: isNoise} = summary;
    const hasGpus = exceeds(summary.devices, 0);
    return tiles(
        exceeds(summary.devices, 1) && tile("GPU load balance", fractionLabel(gpuBalance), "outside collectives",
            (gpuBalance ?? 1) < POOR_BALANCE),
        tile("GPU time", timeLabel(summary.gpu_ns || null),
            summary.gpu_wait_ns ? `${timeLabel(summary.gpu_wait_ns)} in collectives` : "in kernels"),
        tile("Dispatches", amountLabel(summary.dispatches || null)),
        tile("L2 hits", percentLabel(summary.gpu?.metrics?.hit_rate_pct)),
        exceeds(summary.threads, 1) && tile(hasGpus ? "CPU load balance" : "Load balance", fractionLabel(balance),
            joined(summary.cpu_time_only ? "waiting counts as work" : hasGpus ? "useful time" : "CPUs only",
                isNoise && "within noise", summary.load_balance_estimated && "estimated"),
            (balance ?? 1) < POOR_BALANCE && !isNoise),
        tile("Waiting", percentLabel(summary.wait_pct || null), "of CPU time",
            (summary.wait_pct ?? 0) >= MUCH_WAITING_PCT),
        exceeds(summary.threads, 1) &&
            tile("Parallel efficiency", fractionLabel(summary.parallel_efficiency), "useful over elapsed"),
        tile("CPU time", timeLabel(summary.cpu_ns || null), "over all threads"),
        unit !== "ns" && unit !== "shares" && tile("Counted", amountLabel(summary.weight || null), unit),
        tile("CPI", amountLabel(summary.metrics?.cpi), "cycles an instruction"));
}

/** @param {Job} job */
function overviewView(job) {
    const {chosen} = groupingsOf(job), device = mostSkewed(job.devices);
    const verdict = verdictTiles(job);
    if (!verdict && !job.functions.length && !job.findings.length)
        return [note("No time was recorded in this window. ", job.window.name !== "total" &&
            onwardLink({window: "total", ...WHOLE_WINDOW}, "The whole job")), ...counterCards(job.summary)];
    return [
        findingCard(job),
        verdict,
        card("Hottest kernels", onwardLink({view: "kernels"}, "All kernels"),
            briefTable(KERNEL_TABLE, job.kernels, FIRST_SITES)),
        card("Hottest functions", onwardLink({view: "hotspots"}, "All functions"),
            briefTable(functionTable(job), job.functions, FIRST_SITES)),
        device && card(`L2 channels of ${memberLabel("devices", device)}`,
            onwardLink({view: "channels"}, "All counters"),
            counterGrids(device, 3)),
        countOf(job, chosen) <= OVERVIEW_MAP_MAX &&
            card("Load", onwardLink({view: "threads"}, `All ${chosen}`), heatMap(chosen, membersOf(job, chosen))),
        categoryCard(job),
        hasHistory(job) && chartOf(job, CHARTS[job.functions.length ? 0 : 1], 80),
    ];
}
