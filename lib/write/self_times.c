#include "lib/write/self_times.h"

#include "lib/model/stack.h"
#include "lib/write/format.h"

static uint32_t frame_of_name(uint32_t text)
{
	return 2 * text;
}

static uint32_t frame_of_service(uint32_t service)
{
	return 2 * service + 1;
}

struct str self_times_frame_name(const struct services *services, uint32_t frame)
{
	return frame % 2 ? services_title(services, frame / 2)
	       : frame   ? catalog_text(services->track_table->catalog, frame / 2)
			 : STR(UNNAMED_SLICE);
}

/* Async lanes are mostly waiting, and the time of deeper lanes is already in their parents. */
void self_times_begin_lane(struct self_times *times, const struct lane *lane)
{
	times->thread = lane->kind == LANE_THREAD || lane->kind == LANE_OVERLAP ? lane->thread : 0;
}

static void add(struct self_times *times, uint32_t thread, int64_t self_ns)
{
	if (self_ns > 0)
		times->add(times, thread, buffer_str(&times->stack), self_ns);
}

void self_times_open(struct self_times *times, const struct event *slice)
{
	if (!times->thread)
		return;
	if (times->depth)
		times->slices[times->depth - 1].self_ns -= slice->dur_ns;
	times->slices[times->depth].stack_bytes = times->stack.len;
	times->slices[times->depth++].self_ns = slice->dur_ns;
	stack_push(&times->stack, frame_of_name(slice->name));
}

void self_times_close(struct self_times *times)
{
	if (!times->thread)
		return;
	add(times, times->thread, times->slices[--times->depth].self_ns);
	times->stack.len = times->slices[times->depth].stack_bytes;
}

void self_times_add_trace(struct self_times *times, struct services *services,
			  struct span_tree *tree)
{
	for (const struct span_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
		if (node->is_instant)
			continue;
		if (node->depth < LANE_MAX_DEPTH) {
			uint32_t service = service_of_span(services, tree, node);

			times->stack.len = node->depth ? times->slices[node->depth].stack_bytes : 0;
			if (!node->depth ||
			    service != service_of_span(services, tree, &tree->nodes[node->parent]))
				stack_push(&times->stack, frame_of_service(service));
			stack_push(&times->stack, frame_of_name(node->name));
			times->slices[node->depth + 1].stack_bytes = times->stack.len;
		}
		add(times, 0, node->self_ns);
	}
	times->stack.len = 0;
}
