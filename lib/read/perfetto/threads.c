/* Processes and threads, and the names that the kernel has for them. */
#include "lib/base/utf8.h"
#include "lib/model/resource_process.h"
#include "lib/read/perfetto/trace.h"

void perfetto_set_property(struct perfetto_trace *trace, uint32_t thread, enum property property,
			   uint32_t text, int64_t number)
{
	struct event event = { .kind = EVENT_PROPERTY,
			       .thread = thread,
			       .property = property,
			       .name = text,
			       .number = number };

	if (text || number)
		origin_emit(trace->origin, event, STR(""), NULL);
}

/* In our own files, processes with the same pid and name are one process, so that rotated files
 * merge. That is, unless the file says who they are. */
uint32_t perfetto_thread(struct perfetto_trace *trace, struct identity pid, struct identity tid)
{
	struct origin *origin = trace->origin;
	uint64_t key = hash_pair(hash_pair((uint64_t)pid.number, (uint64_t)tid.number), tid.text);
	uint32_t thread = (uint32_t)map_get(&trace->thread_of_ids, key);

	if (thread)
		return thread;
	if ((thread = (uint32_t)map_get(&trace->resource_thread_of_pid, (uint64_t)pid.number))) {
		tid.owner = catalog_process_of(origin_catalog(origin), thread);
		if (!process_is_resource(origin_catalog(origin), tid.owner))
			thread = catalog_add_thread(origin_catalog(origin), tid);
		map_set(&trace->thread_of_ids, key, thread);
		return thread;
	}

	uint32_t process_name = (uint32_t)map_get(&trace->name_of_pid, (uint64_t)pid.number);

	if (trace->is_ours)
		origin_name_sender(origin, perfetto_text(trace, process_name));
	thread = origin_thread(origin, pid, tid);
	map_set(&trace->thread_of_ids, key, thread);
	if (!trace->is_ours)
		perfetto_set_property(trace, thread, PROPERTY_PROCESS_NAME, process_name, 0);
	return thread;
}

void perfetto_add_resource_process(struct perfetto_trace *trace, int32_t pid,
				   const Pf__ResourceProcess *resource)
{
	struct catalog *catalog = origin_catalog(trace->origin);
	struct identity process = { .number = resource->has_pid ? resource->pid : ID_ABSENT };

	trace->text.len = 0;
	utf8_append_repaired(&trace->text, str_of_bytes(resource->sender));
	process.owner = catalog_add_own_text(catalog, buffer_str(&trace->text));

	uint32_t thread = catalog_add_thread(
		catalog, (struct identity){ .owner = catalog_add_process(catalog, process),
					    .number = ID_ABSENT });

	map_set(&trace->resource_thread_of_pid, (uint64_t)pid, thread);
	perfetto_set_property(trace, thread, PROPERTY_HOST,
			      perfetto_add_text(trace, str_of_bytes(resource->host)), 0);
}

/* The kernel lists every thread of the system, so a thread is named only when it is used. */
uint32_t perfetto_system_thread(struct perfetto_trace *trace, int64_t pid, int64_t tid)
{
	if (!pid)
		pid = (int64_t)map_get(&trace->pid_of_tid, (uint64_t)tid);

	uint32_t thread = perfetto_thread(trace, identity_of_number(pid ? pid : tid),
					  identity_of_number(tid));

	if (trace->name_of_tid.count && !map_get(&trace->named_threads, thread)) {
		map_set(&trace->named_threads, thread, 1);
		perfetto_set_property(trace, thread, PROPERTY_THREAD_NAME,
				      (uint32_t)map_get(&trace->name_of_tid, (uint64_t)tid), 0);
	}
	return thread;
}

void perfetto_note_thread_name(struct perfetto_trace *trace, int64_t tid, struct str name)
{
	uint32_t text = perfetto_add_text(trace, name);

	if (text)
		map_set(&trace->name_of_tid, (uint64_t)tid, text);
}

void perfetto_read_process_tree(struct perfetto_trace *trace, const Pf__ProcessTree *tree)
{
	for (size_t i = 0; i < tree->n_processes; i++) {
		const Pf__TreeProcess *process = tree->processes[i];
		uint32_t name =
			process->n_command_line
				? perfetto_add_text(trace, str_of_bytes(process->command_line[0]))
				: 0;

		if (name)
			map_set(&trace->name_of_pid, (uint64_t)process->pid, name);
	}
	for (size_t i = 0; i < tree->n_threads; i++) {
		const Pf__TreeThread *thread = tree->threads[i];

		perfetto_note_thread_name(trace, thread->tid, str_of_bytes(thread->name));
		if (thread->pid)
			map_set(&trace->pid_of_tid, (uint64_t)thread->tid, (uint64_t)thread->pid);
	}
}

void perfetto_free_threads(struct perfetto_trace *trace)
{
	map_free(&trace->thread_of_ids);
	map_free(&trace->resource_thread_of_pid);
	map_free(&trace->name_of_pid);
	map_free(&trace->name_of_tid);
	map_free(&trace->pid_of_tid);
	map_free(&trace->named_threads);
	map_free(&trace->bytes_end_of_thread);
	map_free(&trace->unit_of_thread);
}
