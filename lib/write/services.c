#include "lib/write/services.h"

#include "lib/json/scanner.h"
#include "lib/model/host_name.h"

uint32_t service_of_process(struct services *services, uint32_t process)
{
	const struct process_info *info = &services->track_table->processes[process];
	struct str name = catalog_text(services->track_table->catalog,
				       info->name ? info->name : info->program);

	return intern_text(&services->names, name_without_pid(name));
}

/* A resource is stored in one canonical spelling, so it needs no parsing up to the name. */
static void append_service_name(struct buffer *out, struct str resource)
{
	const struct str before = STR("{\"key\":\"service.name\",\"value\":{\"stringValue\":");
	const char *found = memmem(resource.data, resource.len, before.data, before.len);
	struct buffer padded = { 0 };

	if (!found)
		return;
	buffer_append_str(&padded, str_between(found + before.len, str_end(resource)));

	struct json_scanner scanner = json_scan_buffer(&padded);

	json_append_text(out, json_string(&scanner));
	buffer_free(&padded);
}

uint32_t service_of_event(struct services *services, const struct event *event)
{
	const struct catalog *catalog = services->track_table->catalog;
	uint32_t process = catalog_process_of(catalog, event->thread);

	if (!event_is_in_trace(event))
		return service_of_process(services, process);
	if (process < services->capacity && services->of_process[process])
		return services->of_process[process] - 1;

	uint32_t resource = event_field_find_text(event_fields(event), EVENT_FIELD_RESOURCE);
	struct buffer name = { 0 };

	append_service_name(&name, catalog_text(catalog, resource));

	uint32_t service = name.len ? intern_text(&services->names, buffer_str(&name))
				    : service_of_process(services, process);

	buffer_free(&name);
	ARRAY_RESERVE(services->of_process, services->capacity, process + 1ul);
	services->of_process[process] = service + 1;
	return service;
}

struct str services_title(const struct services *services, uint32_t service)
{
	struct str name = interner_text(&services->names, service);

	return name.len ? name : STR("(unnamed service)");
}

void services_free(struct services *services)
{
	interner_free(&services->names);
	free(services->of_process);
}
