/* daemon/base/json.h: shorthands for json-c objects. A missing member reads as 0 or "". */
#pragma once

#include <json-c/json.h>

#include "lib/base/utf8.h"

/* Returns `value`, which the object now owns. */
static inline struct json_object *json_put(struct json_object *object, const char *key,
					   struct json_object *value)
{
	json_object_object_add(object, key, value);
	return value;
}

static inline void json_put_count(struct json_object *object, const char *key, uint64_t count)
{
	json_put(object, key, json_object_new_uint64(count));
}

static inline void json_put_text(struct json_object *object, const char *key, struct str text)
{
	struct buffer valid = { 0 };

	utf8_append_repaired(&valid, text);
	json_put(object, key, json_object_new_string_len(buffer_str(&valid).data, (int)valid.len));
	buffer_free(&valid);
}

/* Appends an empty object and returns it. */
static inline struct json_object *json_add_row(struct json_object *array)
{
	struct json_object *row = json_object_new_object();

	json_object_array_add(array, row);
	return row;
}

static inline uint64_t json_count_at(const struct json_object *object, const char *key)
{
	return json_object_get_uint64(json_object_object_get(object, key));
}

static inline const char *json_text_at(const struct json_object *object, const char *key)
{
	const char *text = json_object_get_string(json_object_object_get(object, key));

	return text ? text : "";
}

static inline struct json_object *json_row_at(const struct json_object *object, const char *key,
					      size_t index)
{
	struct json_object *array = json_object_object_get(object, key);

	return json_object_is_type(array, json_type_array) ? json_object_array_get_idx(array, index)
							   : NULL;
}

/* Visits the items of the array under `key`. */
#define EACH_ROW(row, object, key) \
	for (size_t index_ = 0; ((row) = json_row_at(object, key, index_)); index_++)
