#include "daemon/core/reload.h"

#include <errno.h>

#include "daemon/base/log.h"
#include "daemon/core/sockets.h"
#include "daemon/core/spool_link.h"
#include "lib/base/alloc.h"

/* For reading the configuration and checking its directories. */
#define LOAD_MAX_MS 10000
/* Each hung reload keeps a thread. */
#define MAX_HUNG_RELOADS 8
/* The reply waits this long for the outputs to change over, so that `status` then shows them. */
#define SWITCH_MAX_MS 2000

struct reload {
	struct task task;
	struct reloader *reloader;
	struct worker *worker; /* its own, so that a later reload can remove an output that hangs */
	struct config *old, *new;
	struct sockets_change sockets;
	int err;
	struct error error;
};

struct waiting_client {
	struct list link;
	struct control_client *client;
};

static void start(struct reloader *reloader);

void reloader_init(struct reloader *reloader)
{
	list_init(&reloader->clients);
	list_init(&reloader->next_clients);
	uv_timer_init(&reloader->parts->loop, &reloader->timer);
}

static void reply(struct list *clients, const char *failure)
{
	EACH_IN_LIST(waiting, clients, struct waiting_client, link) {
		if (failure)
			control_reply_error(waiting->client, failure);
		else
			control_reply(waiting->client, json_object_new_object());
		list_remove(&waiting->link);
		free(waiting);
	}
}

static void conclude(struct reloader *reloader, const char *failure)
{
	uv_timer_stop(&reloader->timer);
	reloader->running = NULL;
	reloader->is_applied = false;
	if (failure) {
		struct error error;

		error_set(&error, -EINVAL, "not reloaded; the old configuration stays: %s",
			  failure);
		log_error_of(&error);
	} else {
		log_info("reloaded the configuration");
	}
	reply(&reloader->clients, failure);
	service_notify(&reloader->parts->service, "READY=1\n");
	if (reloader->is_wanted)
		start(reloader);
}

static void free_reload(struct reload *reload)
{
	if (reload->worker)
		worker_close(reload->worker);
	config_release(reload->old);
	config_release(reload->new);
	free(reload);
}

static void keep_until_restart(char **wanted, const char *current, const char *what)
{
	if (*wanted && (!current || !is_same_path(*wanted, current)))
		log_warning("%s moves to %s only with a restart", what, *wanted);
	free(*wanted);
	*wanted = current ? must_strdup(current) : NULL;
}

static void prepare(struct task *task)
{
	struct reload *reload = CONTAINER_OF(task, struct reload, task);
	struct config *new = reload->new;
	struct error error;
	int err = sockets_prepare(&reload->sockets, reload->err ? NULL : new, &error);

	if (err && !reload->err) {
		reload->err = err;
		reload->error = error;
	}
	if (reload->err)
		return;
	spool_link_make(&reload->reloader->spool_link, new->state_dir, reload->old->state_dir);
	keep_until_restart(&new->state_dir, reload->old->state_dir, "the state");
	keep_until_restart(&new->control_path, reload->old->control_path, "the control socket");
}

static void on_switch_overdue(uv_timer_t *timer)
{
	conclude(CONTAINER_OF(timer, struct reloader, timer), NULL);
}

static void after_preparing(struct task *task)
{
	struct reload *reload = CONTAINER_OF(task, struct reload, task);
	struct reloader *reloader = reload->reloader;
	bool is_current = reloader->running == reload;

	sockets_end(&reload->sockets, is_current && !reload->err);
	if (is_current && reload->err) {
		conclude(reloader, reload->error.text);
	} else if (is_current) {
		reloader->running = NULL;
		reloader->is_applied = true;
		uv_timer_start(&reloader->timer, on_switch_overdue, SWITCH_MAX_MS, 0);
		reloader->apply(reloader, config_retain(reload->new));
		reloader_check_progress(reloader);
	}
	free_reload(reload);
}

void reloader_check_progress(struct reloader *reloader)
{
	const struct scheduler *scheduler = &reloader->parts->scheduler;

	if (reloader->is_applied && scheduler_is_configured(scheduler))
		conclude(reloader, NULL);
}

static void load(struct task *task)
{
	struct reload *reload = CONTAINER_OF(task, struct reload, task);
	const struct reloader *reloader = reload->reloader;

	reload->err = reloader->load_config(reloader->load_context, &reload->new, &reload->error);
	if (!reload->err)
		reload->err = outputs_check(reload->new, &reload->error);
}

static void after_loading(struct task *task)
{
	struct reload *reload = CONTAINER_OF(task, struct reload, task);
	struct reloader *reloader = reload->reloader;

	if (reloader->running != reload) {
		reloader->hung_count--;
		free_reload(reload);
		return;
	}
	uv_timer_stop(&reloader->timer);
	reload->sockets = sockets_snapshot(reloader->parts);
	worker_submit(reload->worker, &reload->task, prepare, after_preparing);
}

/* Stops waiting for the running reload, which is freed if its task ever ends. */
static void abandon(struct reloader *reloader)
{
	worker_close(reloader->running->worker);
	reloader->running->worker = NULL;
	reloader->running = NULL;
	reloader->hung_count++;
}

static void on_load_overdue(uv_timer_t *timer)
{
	struct reloader *reloader = CONTAINER_OF(timer, struct reloader, timer);

	abandon(reloader);
	conclude(reloader,
		 "the configuration file, or a directory or address that it names, hangs");
}

static void start(struct reloader *reloader)
{
	EACH_IN_LIST(waiting, &reloader->next_clients, struct waiting_client, link)
		list_append(&reloader->clients, &waiting->link);
	reloader->is_wanted = false;
	service_notify(&reloader->parts->service, "RELOADING=1\n");
	if (reloader->hung_count >= MAX_HUNG_RELOADS) {
		conclude(reloader, "too many earlier reloads still hang; restart the daemon");
		return;
	}

	struct reload *reload = reloader->running = must_alloc(sizeof(*reload));

	reload->reloader = reloader;
	reload->worker = worker_new(&reloader->parts->loop, "reload");
	reload->old = config_retain(reloader->parts->config);
	uv_timer_start(&reloader->timer, on_load_overdue, LOAD_MAX_MS, 0);
	worker_submit(reload->worker, &reload->task, load, after_loading);
}

void reloader_ask(struct reloader *reloader, struct control_client *client)
{
	if (client) {
		struct waiting_client *waiting = must_alloc(sizeof(*waiting));

		waiting->client = client;
		list_init(&waiting->link);
		list_append(&reloader->next_clients, &waiting->link);
	}
	reloader->is_wanted = true;
	if (!reloader->running && !reloader->is_applied)
		start(reloader);
}

void reloader_refuse(struct reloader *reloader)
{
	const char *failure = "the daemon is stopping";

	if (reloader->running)
		abandon(reloader);
	reply(&reloader->clients, reloader->is_applied ? NULL : failure);
	reply(&reloader->next_clients, failure);
	reloader->is_applied = reloader->is_wanted = false;
	uv_timer_stop(&reloader->timer);
}

void reloader_close(struct reloader *reloader)
{
	uv_close((uv_handle_t *)&reloader->timer, NULL);
}
