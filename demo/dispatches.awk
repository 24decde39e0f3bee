# Made-up dispatches of two GPUs with 32 L2 channels, as rocprof would write them. Nothing here was measured.
# histogram_add sends nearly all its traffic to one channel.
function row(gpu, kernel, duration_ns, hits, misses, hot_channel, channel, share) {
    printf "%d,\"%s\",%d", count++, kernel, gpu
    for (channel = 0; channel < CHANNELS; channel++) {
        share = (hot_channel < 0 ? 1 : channel == hot_channel ? 24 : 0.25) * (0.95 + rand() / 10)
        printf ",%d,%d", hits * share, misses * share
    }
    printf ",%d,%d\n", now_ns[gpu], now_ns[gpu] + duration_ns
    now_ns[gpu] += duration_ns + 4000
}

BEGIN {
    CHANNELS = 32
    srand(1)
    printf "Index,KernelName,gpu-id"
    for (channel = 0; channel < CHANNELS; channel++)
        printf ",TCC_HIT[%d],TCC_MISS[%d]", channel, channel
    print ",BeginNs,EndNs"
    now_ns[0] = now_ns[1] = 1000
    for (step = 0; step < 200; step++)
        for (gpu = 0; gpu < 2; gpu++) {
            row(gpu, "stencil_7pt(double*, double const*, int)", 900000 + rand() * 50000, 42000, 9000, -1)
            row(gpu, "histogram_add(unsigned int*, float const*)", 1400000 + rand() * 90000, 11000, 2000, 11)
            row(gpu, "copy_halo(double*, double const*)", 120000 + rand() * 9000, 800, 5200, -1)
        }
}
