#include "daemon/terminal/waterfall.h"

#include "daemon/terminal/cause_rows.h"
#include "daemon/terminal/printing.h"

#define MAX_ROWS 40
#define BAR_CELLS 24
#define MAX_INDENT 12
#define MIN_REPEATS 4

enum cell {
	CELL_EMPTY,
	CELL_SPAN,
	CELL_CRITICAL,
};

/* A span, or siblings that follow each other with one pattern. */
struct row {
	uint32_t first, after, count;
	int64_t start_ns, end_ns, critical_ns;
	bool has_error, has_one_name, has_one_host;
};

static struct row row_at(const struct request *request, uint32_t first, bool may_repeat)
{
	const struct span_node *nodes = request->tree.nodes;
	const struct request_span *head = &request->spans[first];
	uint32_t limit = first == request->root || !may_repeat ? first + 1
							       : nodes[nodes[first].parent].after;
	struct row row = { first, first, 0, head->start_ns, head->end_ns, 0, false, true, true };

	for (; row.after < limit && request->spans[row.after].label.pattern == head->label.pattern;
	     row.after = nodes[row.after].after) {
		const struct request_span *span = &request->spans[row.after];

		row.count++;
		row.start_ns = MIN(row.start_ns, span->start_ns);
		row.end_ns = MAX(row.end_ns, span->end_ns);
		row.critical_ns += span->critical_ns;
		row.has_error |= span->is_error;
		row.has_one_host &= span->label.host == head->label.host;
		row.has_one_name &= span->label.name == head->label.name;
	}
	return row.count == 1 || row.count >= MIN_REPEATS ? row : row_at(request, first, false);
}

static void paint(enum cell *cells, const struct request_span *root,
		  const struct request_span *span)
{
	double scale = BAR_CELLS / (double)MAX(root->end_ns - root->start_ns, 1);
	double first = ((double)span->start_ns - (double)root->start_ns) * scale,
	       last = ((double)span->end_ns - (double)root->start_ns) * scale;

	for (int i = (int)MIN(MAX(first, 0), BAR_CELLS - 1); i < BAR_CELLS; i++) {
		cells[i] = MAX(cells[i],
			       span->critical_ns || span == root ? CELL_CRITICAL : CELL_SPAN);
		if (i + 1 >= last)
			break;
	}
}

static void append_row(struct buffer *out, const struct request *request, struct row row)
{
	static const char *const blocks[] = { " ", "░", "█" }, *const plain[] = { " ", "-", "#" };
	const char *const *glyphs = is_locale_utf8() ? blocks : plain;
	const struct span_node *nodes = request->tree.nodes;
	const struct request_span *root = &request->spans[request->root],
				  *span = &request->spans[row.first];
	enum cell cells[BAR_CELLS] = { CELL_EMPTY };

	for (uint32_t i = row.first; i < row.after; i = nodes[i].after)
		paint(cells, root, &request->spans[i]);
	append_duration_column(out, MAX(row.start_ns, root->start_ns) - root->start_ns);
	append_duration_column(out, row.end_ns - row.start_ns);
	buffer_format(out, "  ");
	for (size_t i = 0; i < BAR_CELLS; i++)
		buffer_format(out, "%s", glyphs[cells[i]]);
	buffer_format(out, "%c %c %*s", row.end_ns > root->end_ns + CLOCK_TOLERANCE_NS ? '>' : ' ',
		      row.critical_ns || span == root ? '*' : ' ',
		      2 * (int)MIN(span->depth, MAX_INDENT), "");
	if (row.count > 1)
		buffer_format(out, "%s x ", format_count(row.count).text);
	append_label(out, request->labeller,
		     row.has_one_name ? span->label.name : span->label.pattern);
	if (span->entry == row.first) {
		append_service(out, labeller_text(request->labeller, span->label.service));
		append_host(out, request->labeller, row.has_one_host ? span->label.host : 0);
	}
	buffer_format(out, "%s\n", row.has_error ? " (error)" : "");
}

/* Returns the number of rows of at least `least_ns`, and appends them unless `out` is NULL. */
static size_t append_rows(struct buffer *out, const struct request *request, int64_t least_ns,
			  uint64_t *hidden)
{
	size_t count = 0;

	for (uint32_t i = request->root; i < request->tree.nodes[request->root].after;) {
		struct row row = row_at(request, i, true);
		/* Off the critical path, a span must be longer to be worth a row. */
		int64_t weight_ns = (row.end_ns - row.start_ns) / (row.critical_ns ? 1 : 4);
		bool is_shown =
			i == request->root || (weight_ns >= least_ns && (!out || count < MAX_ROWS));

		if (is_shown && request->spans[i].stands_for != i) {
			i++;
			continue;
		}
		if (is_shown && out)
			append_row(out, request, row);
		count += is_shown;
		*hidden += is_shown ? 0 : row.after - i;
		i = is_shown && row.count == 1 ? i + 1 : row.after;
	}
	return count;
}

void append_waterfall(struct buffer *out, const struct request *request)
{
	const struct request_span *root = &request->spans[request->root];
	int64_t ns = root->end_ns - root->start_ns, least_ns = 0;
	uint64_t hidden = 0;

	while (least_ns < ns / 8 &&
	       append_rows(NULL, request, least_ns, &(uint64_t){ 0 }) > MAX_ROWS)
		least_ns = MAX(2 * least_ns, ns / 1024 + 1);
	buffer_format(out, "%10s%10s  %*s * is on the critical path\n", "START", "DUR",
		      BAR_CELLS + 1, "");
	append_rows(out, request, least_ns, &hidden);
	if (hidden)
		buffer_format(out, "%*s and %s more span%s\n", 25 + BAR_CELLS, "",
			      format_count(hidden).text, plural_s(hidden));
}
