/* The keys of the configuration file. */
#include "daemon/config/config.h"
#include "daemon/config/rules.h"
#include "daemon/http/libmicrohttpd.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"

#define GiB (1024 * (int64_t)MiB)

/* A source is either its address or path alone, or an object with that under `keys[0]`. Returns the
 * setting of the address or path. */
static struct setting read_source(const struct setting *item, const char *const *keys, char **name,
				  enum origin_clock *clock)
{
	struct setting main = setting_member(item, keys[0]),
		       name_setting = setting_member(item, "name"),
		       clock_setting = setting_member(item, "clock");
	int index = ORIGIN_CLOCK_AUTO;

	if (!json_object_is_type(item->value, json_type_object))
		return *item;
	if (setting_is_object_of(item, keys) && !main.present)
		setting_fail(item, "\"%s\" is missing", keys[0]);
	if (!item->file->err)
		setting_copy_text(&name_setting, name);
	setting_choice(&clock_setting, SETTING_KEYS("auto", "keep", "monotonic"), &index);
	*clock = (enum origin_clock)index;
	return main;
}

static void read_listen(struct listen_config *listen, const struct setting *item,
			const char *const *keys)
{
	struct setting address = read_source(item, keys, &listen->name, &listen->clock);
	struct setting allow = setting_member(item, "allow"), range;
	struct error error;

	if (setting_text(&address))
		setting_check(&address, listen_parse(setting_text(&address), listen, &error),
			      &error);
	EACH_SETTING(range, &allow)
		if (setting_text(&range))
			setting_check(&range,
				      allow_list_add(&listen->allow, setting_text(&range), &error),
				      &error);
	if (allow.present && address_is_unix(&listen->address))
		setting_fail(
			&allow,
			"this is for TCP; the permissions of a Unix socket's file decide who may use it");
	else if (!address_is_local(&listen->address) && !listen->allow.count)
		setting_fail(
			item,
			"other hosts can reach this address, so say which may: {\"address\": \"%s\", \"allow\": [\"10.0.0.0/8\"]}",
			listen_text(listen, &listen->address).text);
}

static void read_listen_or_collect(struct config *config, const struct setting *item)
{
	bool is_object = json_object_is_type(item->value, json_type_object);
	struct setting address = is_object ? setting_member(item, "address") : *item;

	if (!setting_text(&address) || !is_broker_url(setting_text(&address)))
		read_listen(config_add_listen(config), item,
			    SETTING_KEYS("address", "name", "clock", "allow"));
	else if (config->collect)
		setting_fail(item, BROKER_ONLY_ONE);
	else if (!is_object ||
		 setting_is_object_of(item, SETTING_KEYS("address", "partitions", BROKER_KEYS)))
		config->collect = broker_read(item, &address);
}

static void read_tail(struct config *config, const struct setting *item)
{
	struct tail_config tail = { 0 };
	struct setting path = read_source(item, SETTING_KEYS("path", "name", "clock", "owned"),
					  &tail.name, &tail.clock);
	struct setting owned = setting_member(item, "owned");
	const char *pattern = setting_text(&path);
	struct tail_config *added = config_add_tail(config, pattern ? pattern : "");

	if (pattern && (!*pattern || *pattern == '~'))
		setting_fail(&path,
			     "expected a pattern such as \"/var/log/v8/*.log\"; ~ is not expanded");
	setting_switch(&owned, &added->owned);
	added->name = tail.name;
	added->clock = tail.clock;
}

static bool is_of_kind(const struct setting *item, const struct output_syntax *syntax)
{
	struct setting value = setting_member(item, syntax->key);

	return value.present &&
	       (!syntax->takes || (setting_text(&value) && syntax->takes(setting_text(&value))));
}

static void read_output(struct config *config, const struct setting *item)
{
	const struct output_syntax *const *syntax = output_syntaxes;
	struct output_config *output = config_add_output(config);

	while ((*syntax)->key && !is_of_kind(item, *syntax))
		syntax++;
	output->syntax = *syntax;
	output->syntax->read(config, output, item);
}

static void read_limits(struct config *config, const struct setting *root)
{
	struct setting rotate = setting_member(root, "rotate"),
		       limits = setting_member(root, "limits");
	struct setting every = setting_member(&rotate, "every"),
		       size = setting_member(&rotate, "size");
	struct setting memory = setting_member(root, "memory"),
		       look_back = setting_member(root, "look_back");
	struct setting event_size = setting_member(&limits, "event_size"),
		       connections = setting_member(&limits, "connections");
	struct setting spool = setting_member(&limits, "spool");

	setting_is_object_of(&rotate, SETTING_KEYS("every", "size"));
	setting_is_object_of(&limits, SETTING_KEYS("event_size", "connections", "spool"));
	setting_duration(&every, NS_PER_MS, &config->rotate_every_ns);
	config->has_rotate_every = every.present;
	setting_size(&size, KiB, 16 * GiB, &config->rotate_bytes);
	setting_size(&memory, CONFIG_MIN_MEMORY_BYTES, 64 * GiB, &config->memory_bytes);
	setting_duration(&look_back, 0, &config->look_back_ns);

	int64_t most_event_bytes = memory_max_event_bytes(config->memory_bytes);

	config->max_event_bytes = MIN(config->max_event_bytes, most_event_bytes);
	setting_size(&event_size, KiB, most_event_bytes, &config->max_event_bytes);
	setting_integer(&connections, 1, 1000000, &config->max_connections);
	setting_size(&spool, MiB, 16384 * GiB, &config->spool_bytes);
}

/* Says where a key belongs that was written at the top level. */
static void refuse_misplaced(const struct setting *root, const char *const *keys, const char *list)
{
	for (; *keys; keys++)
		if (setting_member(root, *keys).present)
			setting_fail(
				root,
				"unknown key \"%s\" at the top level; write \"%s\": [{\"%s\": ...}]",
				*keys, list, *keys);
}

static void read_root(struct config *config, const struct setting *root)
{
	struct setting listen = setting_member(root, "listen"), tail = setting_member(root, "tail"),
		       rules = setting_member(root, "rules");
	struct setting outputs = setting_member(root, "outputs"),
		       state = setting_member(root, "state");
	struct setting credentials = setting_member(root, "redact_credentials"), item;
	struct error error;

	refuse_misplaced(root,
			 SETTING_KEYS("dir", "formats", "compress", "keep", "forward", "trigger"),
			 "outputs");
	refuse_misplaced(root,
			 SETTING_KEYS("drop", "keep_tree", "keep_trace", "sample", "rename",
				      "hide_frames", "redact"),
			 "rules");
	if (!setting_is_object_of(root,
				  SETTING_KEYS("listen", "tail", "rules", "outputs", "rotate",
					       "memory", "state", "look_back", "redact_credentials",
					       "limits", "control", "metrics", "host")))
		return;
	EACH_SETTING(item, &listen)
		read_listen_or_collect(config, &item);
	config->listens_nowhere = listen.present && !config->listen_count;
	EACH_SETTING(item, &tail)
		read_tail(config, &item);
	config_read_rules(&rules, &config->rules, &config->redaction);
	setting_switch(&credentials, &config->redaction.credentials);
	EACH_SETTING(item, &outputs)
		read_output(config, &item);
	item = setting_member(root, "host");
	if (setting_text(&item))
		setting_check(&item, config_set_host_name(config, setting_text(&item), &error),
			      &error);
	setting_copy_text(&state, &config->state_dir);
	read_limits(config, root);

	struct setting control = setting_member(root, "control"),
		       metrics = setting_member(root, "metrics");
	struct address unused;

	setting_copy_text(&control, &config->control_path);
	config->control_mode = 0660;
	if (config->control_path)
		setting_check(&control, address_of_path(config->control_path, &unused, &error),
			      &error);
	if (metrics.present) {
		setting_check(&metrics, libmicrohttpd_load(&error), &error);
		read_listen(&config->metrics, &metrics, SETTING_KEYS("address", "allow"));
		if (config->metrics.is_otlp)
			setting_fail(&metrics, "expected unix:PATH or tcp:HOST:PORT");
	}
}

int config_read_file(struct config *config, const char *path, struct error *error)
{
	struct settings_file file;
	struct setting root = settings_load(&file, path, error);

	read_root(config, &root);
	if (!file.err)
		setting_check(&root, config_find_conflict(config, error), error);
	json_object_put(file.root);
	return file.err;
}
