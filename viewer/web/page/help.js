/* The page's words and keys. */

const GLOSSARY = new Map([
    ["Coverage", "The share of all the job's CPU time, or for a kernel of its GPU time."],
    ["Useful", "Time outside waiting. Balance is taken on it, since waiting threads spin and so look busy."],
    ["Waiting", "CPU time in MPI, OpenMP, locks and GPU runtimes; on a GPU, time in collective kernels."],
    ["Load", "Useful time over the mean of its peers: 1.31× is 31% more than an even share."],
    ["Load balance", "The mean worker's useful time over the busiest one's. 100% is even."],
    ["Imbalance",
        "The slowest thread's time in a function over the mean worker's. ~ marks what sampling noise could give."],
    ["Max", "The most time that one thread spent there."],
    ["Workers", "The threads that share the work. Helpers, such as progress threads, are listed and not counted."],
    ["Error", "Up to this much more of its time is under (other), because memory was short."],
    ["Vector", "How much of a loop's floating-point arithmetic is in vector instructions, and their width."],
    ["CPI", "Cycles for each instruction."],
    ["L2 hits", "Hits over hits and misses, in the GPU's L2 cache."],
    ["Skew", "The busiest L2 channel's total over the mean of the channels. 1× is even."],
]);

const KEY_HELP = new Map([
    ["1 to 9", "Go to that tab."],
    ["/", "Filter the table. A click on a column's heading sorts it."],
    ["w", "Go to the next window."],
    ["p", "Pause, or carry on."],
    ["t", "Switch between light and dark."],
    ["?", "Show this page. The browser's Back returns from any view."],
]);

function helpView() {
    /** @param {Map<string, string>} entries @param {string} tag */
    const list = (entries, tag) => html("dl.glossary", {},
        [...entries].map(([term, meaning]) => [html("dt", {}, html(tag, {}, term)), html("dd", {}, meaning)]));
    return [card("Words", null, list(GLOSSARY, "b")), card("Keys", null, list(KEY_HELP, "kbd"))];
}
