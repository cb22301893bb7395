#include "lib/write/perfetto/span_rows.h"

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/write/format.h"

/* A service's instances share these, though each has at least one row. The last of an instance's
 * rows takes all further names. */
#define MAX_NAMED_ROWS 24
#define MAX_SLOW_ROWS 12
/* A lone trace with more spans and instants is shown like a slow one. */
#define MAX_WATERFALL_NODES 500
#define MAX_WATERFALL_INDENT 12
#define MAX_ROW_NAME_BYTES 200
#define SHOWN_TRACE_ID_BYTES 8
/* Further tracks are used once. */
#define MAX_REUSABLE_IN_ROW 4096
#define MAX_REUSABLE 65536

#define OTHER_ROW "Other spans"

struct reusable_track {
	int64_t end_ns;
	uint32_t uuid;
};

struct span_row {
	uint32_t process;
	char *name;
	struct reusable_track *tracks; /* by end */
	size_t count, capacity;
};

struct process_rows {
	uint32_t service; /* the first process of that name, which has the two counts below */
	uint32_t instances, slow_rows;
	uint32_t named_rows;
	uint32_t other_row; /* from 1 */
};

struct interval {
	int64_t start_ns, end_ns;
};

static COLD void find_services(struct span_rows *rows)
{
	const struct track_table *table = rows->tracks->track_table;
	uint32_t count = catalog_count(table->catalog, TABLE_PROCESSES);
	struct map service_of_name = { 0 };

	rows->processes = must_alloc(count * sizeof(*rows->processes));
	for (uint32_t i = 1; i < count; i++) {
		uint32_t name = table->processes[i].name,
			 service = name ? (uint32_t)map_get(&service_of_name, name) : 0;

		if (!service)
			map_set(&service_of_name, name, service = i);
		rows->processes[i].service = service;
		rows->processes[service].instances += table->processes[i].present;
	}
	map_free(&service_of_name);
}

static void append_name(struct span_rows *rows, uint32_t name)
{
	struct str text = catalog_text(rows->tracks->track_table->catalog, name);

	utf8_append_printable(&rows->name,
			      name ? utf8_prefix(text, MAX_ROW_NAME_BYTES) : STR(UNNAMED_SLICE));
}

/* Takes the name from `rows->name`. Returns the row's index plus one. */
static uint32_t add_row(struct span_rows *rows, uint32_t process)
{
	ARRAY_RESERVE(rows->rows, rows->row_capacity, rows->row_count + 1);
	rows->rows[rows->row_count++] =
		(struct span_row){ .process = process,
				   .name = must_format("%.*s", STR_ARG(buffer_str(&rows->name))) };
	rows->name.len = 0;
	return (uint32_t)rows->row_count;
}

static uint32_t named_row(struct span_rows *rows, const struct span_node *node)
{
	struct process_rows *process = &rows->processes[node->process];
	uint64_t key = (uint64_t)node->process << 32 | node->name;
	uint32_t row = node->is_entry ? (uint32_t)map_get(&rows->row_of_name, key) : 0;

	if (likely(row))
		return row;
	if (node->is_entry &&
	    (process->named_rows + 2ul) * rows->processes[process->service].instances <=
		    MAX_NAMED_ROWS) {
		process->named_rows++;
		append_name(rows, node->name);
		map_set(&rows->row_of_name, key, row = add_row(rows, node->process));
		return row;
	}
	if (!process->other_row) {
		buffer_append_str(&rows->name, STR(OTHER_ROW));
		process->other_row = add_row(rows, node->process);
	}
	return process->other_row;
}

/* Perfetto orders rows by name, and "(" comes before letters, digits and a slash. */
static COLD uint32_t slow_row(struct span_rows *rows, struct span_tree *tree,
			      const struct span_node *node)
{
	struct process_rows *service = &rows->processes[rows->processes[node->process].service];
	uint32_t row = (uint32_t)map_get(&rows->slow_row_of_process, node->process);
	const struct span_node *longest =
		tree->longest == SPAN_NO_NODE ? node : &tree->nodes[tree->longest];
	char digits[TRACE_ID_DIGITS];

	if (row)
		return row;
	if (service->slow_rows == MAX_SLOW_ROWS)
		return named_row(rows, node);
	service->slow_rows++;
	buffer_format(&rows->name, "(%02u) %s ", rows->slow_count,
		      format_duration(longest->end_ns - longest->start_ns).text);

	const struct event *event = span_tree_event(tree, node);
	bool is_named = span_context_of(event)->flags & SPAN_NAMED_TRACE;

	utf8_append_printable(&rows->name,
			      utf8_prefix(trace_id_text(event, digits),
					  is_named ? SPAN_ID_DIGITS : SHOWN_TRACE_ID_BYTES));
	buffer_append_str(&rows->name, STR(" "));
	append_name(rows, longest->name);
	map_set(&rows->slow_row_of_process, node->process, row = add_row(rows, node->process));
	return row;
}

static COLD uint32_t waterfall_row(struct span_rows *rows, const struct span_tree *tree,
				   const struct span_node *node)
{
	buffer_format(&rows->name, "%0*u ", tree->count < 100 ? 2 : 3,
		      (unsigned)(node - tree->nodes) + 1);
	for (uint32_t i = 0; i < MIN(node->depth, MAX_WATERFALL_INDENT); i++)
		buffer_append_str(&rows->name, STR("\xc2\xb7 "));
	append_name(rows, node->name);
	return add_row(rows, node->process);
}

/* How many of the row's tracks end before `ns`. One that ends at that very time is not free,
 * since the end of a slice on it may still be to be written. */
ALWAYS_INLINE size_t count_ended(const struct span_row *row, int64_t ns)
{
	size_t low = 0;

	for (size_t left = row->count; left;) {
		size_t half = left / 2;
		bool has_ended = row->tracks[low + half].end_ns < ns;

		low += has_ended ? left - half : 0;
		left = half;
	}
	return low;
}

static COLD uint32_t add_track(struct span_rows *rows, struct span_row *row, int64_t end_ns)
{
	uint32_t uuid = (uint32_t)perfetto_add_track(
		rows->tracks, TRACK_OF_SPANS,
		perfetto_process_uuid(rows->tracks->track_table, row->process), str_of(row->name));
	size_t place = count_ended(row, end_ns);

	if (row->count < MAX_REUSABLE_IN_ROW &&
	    (rows->reusable_count < MAX_REUSABLE || !row->count)) {
		ARRAY_RESERVE(row->tracks, row->capacity, row->count + 1);
		row->count++;
		rows->reusable_count++;
	}
	/* In a full row, the track that ends last is forgotten. */
	if (place < row->count) {
		memmove(&row->tracks[place + 1], &row->tracks[place],
			(row->count - place - 1) * sizeof(*row->tracks));
		row->tracks[place] = (struct reusable_track){ end_ns, uuid };
	}
	return uuid;
}

/* Traces come only roughly in order, so it takes the track that became free last, and leaves the
 * others for spans that start earlier. */
static struct span_place take_track(struct span_rows *rows, uint32_t index, struct interval time)
{
	struct span_row *row = &rows->rows[index - 1];
	size_t place = count_ended(row, time.start_ns);

	if (unlikely(!place--))
		return (struct span_place){ add_track(rows, row, time.end_ns), index, 0 };

	uint32_t uuid = row->tracks[place].uuid;

	for (; place + 1 < row->count && row->tracks[place + 1].end_ns < time.end_ns; place++)
		row->tracks[place] = row->tracks[place + 1];
	row->tracks[place] = (struct reusable_track){ time.end_ns, uuid };
	return (struct span_place){ uuid, index, 0 };
}

ALWAYS_INLINE struct interval time_of(struct span_tree *tree, const struct span_node *node)
{
	return (struct interval){ node->start_ns,
				  likely(node->is_plain)
					  ? node->end_ns
					  : event_nesting_end_ns(span_tree_event(tree, node)) };
}

/* The row for a node that does not stay in that of its parent. */
static uint32_t new_row(struct span_rows *rows, struct span_tree *tree,
			const struct span_node *node, enum trace_rank rank)
{
	return rank == TRACE_ORDINARY ? named_row(rows, node)
	       : rank == TRACE_SLOW   ? slow_row(rows, tree, node)
				      : waterfall_row(rows, tree, node);
}

/* An instant is written before its span's children, so one at a child's start is not inside it. */
static bool is_inside_child(const struct span_rows *rows, int64_t ns)
{
	const struct interval *children = (const struct interval *)rows->nested.data;
	size_t low = 0, high = rows->nested.len / sizeof(*children);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (children[middle].start_ns >= ns)
			high = middle;
		else if (children[middle].end_ns < ns)
			low = middle + 1;
		else
			return true;
	}
	return false;
}

static void place_instants(struct span_rows *rows, struct span_tree *tree, uint32_t span,
			   struct interval time, enum trace_rank rank)
{
	const struct span_node *parent = &tree->nodes[span];
	struct span_place inside = rows->places[span];

	inside.depth++;
	for (uint32_t i = span + 1; i < parent->after && tree->nodes[i].is_instant; i++) {
		const struct span_node *node = &tree->nodes[i];
		struct interval moment = { node->start_ns, node->start_ns };

		if (node->process != parent->process)
			rows->places[i] = take_track(rows, new_row(rows, tree, node, rank), moment);
		else if (node->start_ns < time.start_ns || node->start_ns > time.end_ns ||
			 is_inside_child(rows, node->start_ns))
			rows->places[i] = take_track(rows, inside.row, moment);
		else
			rows->places[i] = inside;
	}
}

/* Of the children that could nest in `room`. SPAN_NO_NODE if there is none. */
static uint32_t longest_child(const struct span_tree *tree, uint32_t span, struct interval room)
{
	const struct span_node *nodes = tree->nodes;
	uint32_t longest = SPAN_NO_NODE;
	int64_t longest_ns = 0;

	for (uint32_t i = span + 1; i < nodes[span].after; i = nodes[i].after) {
		if (nodes[i].process == nodes[span].process && nodes[i].start_ns >= room.start_ns &&
		    nodes[i].end_ns <= room.end_ns &&
		    nodes[i].end_ns - nodes[i].start_ns > longest_ns) {
			longest_ns = nodes[i].end_ns - nodes[i].start_ns;
			longest = i;
		}
	}
	return longest;
}

static void place_children(struct span_rows *rows, struct span_tree *tree, uint32_t span,
			   enum trace_rank rank)
{
	const struct span_node *parent = &tree->nodes[span];
	/* A span's end is written before its children's, and with an equal time it would close one
	 * of them. That matters only if an arrow leads to it. */
	bool has_arrow = span_starts_before_caller(tree, parent) ||
			 (!parent->is_plain && event_flows(span_tree_event(tree, parent)).len);
	struct interval time = time_of(tree, parent),
			room = { time.start_ns, time.end_ns - has_arrow };
	struct span_place inside = rows->places[span];
	bool has_instants = tree->nodes[span + 1].is_instant;
	/* In a slow trace, no short sibling may push the cause away from its parent. */
	uint32_t favoured = rank == TRACE_SLOW ? longest_child(tree, span, room) : SPAN_NO_NODE;

	inside.depth++;
	rows->nested.len = 0;
	for (uint32_t i = span + 1; i < parent->after; i = tree->nodes[i].after) {
		const struct span_node *node = &tree->nodes[i];

		if (node->is_instant)
			continue;

		struct interval child = time_of(tree, node);

		if (node->process != parent->process || rank == TRACE_ALONE ||
		    (node->is_entry && rank == TRACE_ORDINARY)) {
			rows->places[i] = take_track(rows, new_row(rows, tree, node, rank), child);
		} else if (child.start_ns < room.start_ns || child.end_ns > room.end_ns ||
			   inside.depth >= LANE_MAX_DEPTH ||
			   (favoured != SPAN_NO_NODE && i < favoured &&
			    child.end_ns > tree->nodes[favoured].start_ns)) {
			rows->places[i] = take_track(rows, inside.row, child);
		} else {
			rows->places[i] = inside;
			room.start_ns = child.end_ns;
			if (has_instants)
				buffer_append(&rows->nested, &child, sizeof(child));
		}
	}
	if (has_instants)
		place_instants(rows, tree, span, time, rank);
}

void span_rows_place(struct span_rows *rows, struct span_tree *tree, enum trace_rank rank)
{
	if (unlikely(!rows->processes))
		find_services(rows);
	if (rank == TRACE_ALONE && (tree->count > MAX_WATERFALL_NODES || tree->is_part))
		rank = TRACE_SLOW;
	/* The parts of a trace share its rows. */
	if (rank == TRACE_SLOW &&
	    (!rows->slow_count || !trace_id_equal(tree->trace_id, rows->slow_trace_id))) {
		map_free(&rows->slow_row_of_process);
		rows->slow_trace_id = tree->trace_id;
		rows->slow_count++;
	}
	ARRAY_RESERVE(rows->places, rows->place_capacity, tree->count);
	for (uint32_t i = 0; i < tree->count; i++) {
		const struct span_node *node = &tree->nodes[i];

		if (node->parent == SPAN_NO_NODE) {
			uint32_t row = new_row(rows, tree, node, rank);

			rows->places[i] = take_track(rows, row, time_of(tree, node));
		}
		if (node->after > i + 1)
			place_children(rows, tree, i, rank);
	}
}

void span_rows_free(struct span_rows *rows)
{
	for (size_t i = 0; i < rows->row_count; i++) {
		free(rows->rows[i].name);
		free(rows->rows[i].tracks);
	}
	free(rows->rows);
	free(rows->places);
	free(rows->processes);
	map_free(&rows->row_of_name);
	map_free(&rows->slow_row_of_process);
	buffer_free(&rows->name);
	buffer_free(&rows->nested);
}
