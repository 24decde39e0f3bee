/* All the jobs of a snapshot, such as the runs of one file, side by side. */

/** @type {Table<Job>} */
const JOB_TABLE = {
    name: "jobs",
    noun: "job",
    words: job => joined(job.name, job.state),
    columns: [
        {title: "Job", value: job => job.name || " ", style: "name",
         cell: job => html("a", {href: linkTo({job: job.name, ...WHOLE_WINDOW})}, job.name)},
        {title: "State", value: job => job.state !== "ended" && job.state, cell: job => stateTag(job.state)},
        {title: "Findings", value: job => job.findings.length || null, label: amountLabel},
        {title: "Workers", value: job => job.summary.threads || null, label: amountLabel},
        {title: "Elapsed", value: job => job.summary.elapsed_ns, label: timeLabel},
        {title: "CPU time", value: job => job.summary.cpu_ns || null, label: timeLabel},
        {title: "Waiting", value: job => job.summary.wait_pct || null, label: percentLabel},
        {title: "Load balance", value: job => job.summary.load_balance, label: fractionLabel},
        {title: "GPU time", value: job => job.summary.gpu_ns || null, label: timeLabel},
    ],
};

/** @param {Snapshot} snapshot */
function jobsView({jobs, jobs_omitted}) {
    return [tableCard("Jobs", JOB_TABLE, {rows: jobs, omitted: jobs_omitted})];
}
