#include "lib/search/ranking.h"

#include "lib/base/alloc.h"
#include "lib/base/bytes.h"
#include "lib/base/hash.h"

/* The key under which the trace is listed, or would be. Ids with one hash take the next keys. The
 * seed is an address, which senders cannot know. */
static uint64_t key_of(const struct ranking *ranking, struct str trace)
{
	uint64_t key = hash_str(trace, (uintptr_t)key_of), row;

	while ((row = map_get(&ranking->row_of_trace, key)) &&
	       !str_equal(ranking->rows[row - 1].trace, trace))
		key++;
	return key;
}

/* NULL if it has none. */
static struct summary_request *row_of(const struct ranking *ranking, struct str trace)
{
	uint64_t row = ranking->rows && trace.len
			       ? map_get(&ranking->row_of_trace, key_of(ranking, trace))
			       : 0;

	return row ? &ranking->rows[row - 1] : NULL;
}

static void list_row(struct ranking *ranking, size_t index)
{
	struct str trace = ranking->rows[index].trace;

	if (trace.len)
		map_set(&ranking->row_of_trace, key_of(ranking, trace), index + 1);
}

static struct str copy_text(char **at, struct str text)
{
	struct str copy = { *at, text.len };

	if (text.len)
		*at = put_bytes(*at, text.data, text.len);
	return copy;
}

static struct summary_request copy_row(const struct summary_request *request)
{
	struct summary_request row = *request;
	char *at = must_alloc(row.trace.len + row.name.len + row.service.len + row.host.len + 1);

	row.trace = copy_text(&at, row.trace);
	row.name = copy_text(&at, row.name);
	row.service = copy_text(&at, row.service);
	row.host = copy_text(&at, row.host);
	return row;
}

static void free_row(struct summary_request *row)
{
	free((char *)row->trace.data);
}

/* Of two that are otherwise alike, an error comes first. */
static int compare_rows(const void *a, const void *b)
{
	const struct summary_request *first = a, *second = b;
	int order = summary_request_compare(first, second);

	return order ? order : second->is_error - first->is_error;
}

void ranking_sort(struct ranking *ranking)
{
	if (ranking->count)
		qsort(ranking->rows, ranking->count, sizeof(*ranking->rows), compare_rows);
	while (ranking->count > ranking->limit)
		free_row(&ranking->rows[--ranking->count]);
	ranking->was_full = ranking->count == ranking->limit;
	if (ranking->was_full)
		ranking->floor_ns =
			MAX(ranking->floor_ns, ranking->rows[ranking->count - 1].dur_ns);
	map_clear(&ranking->row_of_trace);
	for (size_t i = 0; i < ranking->count; i++)
		list_row(ranking, i);
}

bool ranking_may_take(const struct ranking *ranking, const struct summary_request *request)
{
	const struct summary_request *row = row_of(ranking, request->trace);

	return request->dur_ns >= ranking->floor_ns && (!row || compare_rows(request, row) < 0);
}

static void add_times(void *spill, struct buffer *times)
{
	buffer_append_str(&((struct spill *)spill)->recent, buffer_str(times));
	spill_flush_if_full(spill);
}

void ranking_add(struct ranking *ranking, const struct summary_request *request)
{
	if (ranking->times.scratch_dir) {
		struct request_times times = { request->start_ns, request->dur_ns,
					       request->is_error };

		buffer_append(&ranking->times.recent, &times, sizeof(times));
		spill_flush_if_full(&ranking->times);
		return;
	}
	if (request->dur_ns < ranking->floor_ns)
		return;

	struct summary_request *row = row_of(ranking, request->trace);

	if (row) {
		if (compare_rows(request, row) < 0) {
			free_row(row);
			*row = copy_row(request);
		}
		return;
	}
	ARRAY_RESERVE(ranking->rows, ranking->capacity, ranking->count + 1);
	ranking->rows[ranking->count] = copy_row(request);
	list_row(ranking, ranking->count++);
	/* Sorting only now and then keeps the cost of each row logarithmic. */
	if (ranking->count - (ranking->was_full ? ranking->count / 2 : 0) >= ranking->limit)
		ranking_sort(ranking);
}

void ranking_merge(struct ranking *ranking, struct ranking *other)
{
	int err = spill_replay(&other->times, add_times, &ranking->times);

	if (err)
		ranking->times.error = err;
	for (size_t i = 0; i < other->count; i++)
		ranking_add(ranking, &other->rows[i]);
	ranking_free(other);
}

void ranking_clear(struct ranking *ranking)
{
	spill_replay(&ranking->times, NULL, NULL);
	while (ranking->count)
		free_row(&ranking->rows[--ranking->count]);
	map_clear(&ranking->row_of_trace);
	ranking->was_full = false;
}

void ranking_free(struct ranking *ranking)
{
	ranking_clear(ranking);
	free(ranking->rows);
	map_free(&ranking->row_of_trace);
	*ranking = (struct ranking){ .limit = ranking->limit };
}
