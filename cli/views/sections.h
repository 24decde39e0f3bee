/* The parts of which the text views are made. Each draws nothing where the snapshot has nothing for it. */
#ifndef CLI_VIEWS_SECTIONS_H
#define CLI_VIEWS_SECTIONS_H

#include "cli/views/canvas.h"
#include "cli/views/figures.h"

/* Wherever a section takes `top`, that is the most lines or things that it should show. */
#define TOP_ALL SIZE_MAX

/* The warning, an unclean ledger and agents that are late or gone, and whether there was any. */
bool draw_health(struct canvas *canvas, const msgpack_object *snapshot, size_t top);

/* Items of the current line: what the job is, and how well it runs. */
void draw_identity(struct canvas *canvas, const msgpack_object *job);
void draw_verdict(struct canvas *canvas, const msgpack_object *job);

void draw_findings(struct canvas *canvas, const msgpack_object *findings, size_t top);
void draw_categories(struct canvas *canvas, const msgpack_object *job);
void draw_balance(struct canvas *canvas, const msgpack_object *job);

/* Tables, each after an empty line. `is_brief` leaves out loops and all notes. */
void draw_jobs(struct canvas *canvas, const msgpack_object *jobs);
void draw_functions(struct canvas *canvas, const msgpack_object *job, size_t top, bool is_brief);
void draw_kernels(struct canvas *canvas, const msgpack_object *job, bool is_brief);
void draw_devices(struct canvas *canvas, const msgpack_object *job);
void draw_workers(struct canvas *canvas, const msgpack_object *job);

/* The same as draw_jobs, with no line before it, and with when and where each ran. */
void draw_job_listing(struct canvas *canvas, const msgpack_object *jobs);

/* "… and 12 more functions", if the list under `key` was cut. */
void draw_omitted(struct canvas *canvas, const msgpack_object *job, const char *key, const char *noun);

/* The `metrics` and `counters` of a job's summary, a site or a device. */
void draw_counters(struct canvas *canvas, const msgpack_object *owner, size_t top);

/* The `channels` of a device or kernel as heat strips, the most skewed first. */
void draw_channels(struct canvas *canvas, const msgpack_object *owner, size_t top);

/* The skew of the first of those; 0 if there is none. */
double channels_worst_skew(const msgpack_object *owner);

/* One item that says it. */
void draw_channel_verdict(struct canvas *canvas, const msgpack_object *owner);

void draw_topology(struct canvas *canvas, const msgpack_object *job, size_t top);
void draw_history(struct canvas *canvas, const msgpack_object *job);

#endif
