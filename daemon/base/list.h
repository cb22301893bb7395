/* daemon/base/list.h: a circular list whose links live inside its members. */
#pragma once

#include <stdbool.h>

#include "lib/base/compiler.h"

/* A head, or a member's link. Either points to itself when alone. */
struct list {
	struct list *next, *previous;
};

static inline void list_init(struct list *list)
{
	list->next = list->previous = list;
}

static inline bool list_is_empty(const struct list *list)
{
	return list->next == list;
}

/* Harmless on a link that is in no list. */
static inline void list_remove(struct list *link)
{
	link->previous->next = link->next;
	link->next->previous = link->previous;
	list_init(link);
}

/* Moves the link to the end of `list`, from wherever it is. */
static inline void list_append(struct list *list, struct list *link)
{
	list_remove(link);
	link->previous = list->previous;
	link->next = list;
	list->previous->next = link;
	list->previous = link;
}

/* Visits members of `type`, whose links are in `field`. The one visited may be removed. `break`
 * acts as `continue`. */
#define EACH_IN_LIST(member, head, type, field)                                             \
	for (struct list *link_ = (head)->next, *next_ = link_->next; link_ != (head);      \
	     link_ = next_, next_ = link_->next)                                            \
		for (__typeof__(type) *(member) = CONTAINER_OF(link_, type, field); member; \
		     (member) = NULL)
