#include "lib/write/perfetto/interning.h"

#include "lib/base/alloc.h"
#include "lib/model/stack.h"
#include "lib/protobuf/writer.h"
#include "lib/write/format.h"

#define MAX_REMEMBERED_STACKS 32768

/* Fields of InternedData and of its entries: see proto/perfetto.proto. */
enum {
	CATEGORIES = 1,
	EVENT_NAMES = 2,
	ANNOTATION_NAMES = 3,
	FUNCTION_NAMES = 5,
	FRAMES = 6,
	CALLSTACKS = 7,
	MAPPING_PATHS = 17,
	MAPPINGS = 19,
	ANNOTATION_TEXTS = 29
};
enum {
	IID = 1,
	TEXT = 2,
	ORIGINAL_TEXT = 999,
	MAPPING_PATH = 7,
	MAPPING_IS_RELATIVE = 999,
	FRAME_FUNCTION = 2,
	FRAME_MAPPING = 3,
	FRAME_REL_PC = 4,
	CALLSTACK_FRAME = 2
};

void perfetto_interning_forget(struct perfetto_interning *interning)
{
	if (interning->text_uses)
		memset(interning->text_uses, 0, interning->text_capacity);
	interner_free(&interning->shown_keys);
}

void perfetto_interning_free(struct perfetto_interning *interning)
{
	free(interning->text_uses);
	free(interning->frame_defined);
	map_free(&interning->iid_of_stack);
	buffer_free(&interning->last_stack);
	buffer_free(&interning->last_fields);
	free(interning->field_ends);
	buffer_free(&interning->pending);
	buffer_free(&interning->text);
	interner_free(&interning->shown_keys);
}

/* Returns where the entry's other fields go; `body` is for end_entry(). */
static char *begin_entry(struct perfetto_interning *interning, unsigned table, uint64_t id,
			 size_t room, char **body)
{
	*body = pb_begin(buffer_room(&interning->pending, room + 6 * (size_t)PB_FIELD_BYTES), table,
			 1);
	return pb_varint(*body, IID, id + interning->first_iid);
}

static void end_entry(struct perfetto_interning *interning, char *body, char *end)
{
	buffer_commit(&interning->pending, pb_end(body, end, 1));
}

static void define(struct perfetto_interning *interning, unsigned table, uint64_t id,
		   struct str text)
{
	char *body, *at = begin_entry(interning, table, id, text.len, &body);

	end_entry(interning, body, pb_bytes(at, TEXT, text));
}

/* Perfetto cuts a name at a NUL; U+2400 is the sign for one. */
static struct str shown_name(struct perfetto_interning *interning, struct str name,
			     const char *if_empty)
{
	struct buffer *shown = &interning->text;

	shown->len = 0;
	for (const char *nul; (nul = memchr(name.data, '\0', name.len));
	     name = str_between(nul + 1, str_end(name))) {
		buffer_append_str(shown, str_between(name.data, nul));
		buffer_append_str(shown, STR("\xe2\x90\x80"));
	}
	buffer_append_str(shown, name.len || shown->len ? name : str_of(if_empty));
	return buffer_str(shown);
}

/* Perfetto shows '.', '[' and ']' in a key as '_', and keeps one of two keys that then
 * look alike. */
static struct str shown_key(struct perfetto_interning *interning, struct str key)
{
	struct buffer *shown = &interning->text;
	bool changed = false;

	shown_name(interning, key, "(empty)");
	for (size_t i = 0; i < shown->len; i++) {
		if (shown->data[i] == '.' || shown->data[i] == '[' || shown->data[i] == ']') {
			shown->data[i] = '_';
			changed = true;
		}
	}
	if (!changed)
		return buffer_str(shown);
	if (interner_find_text(&interning->catalog->tables[TABLE_TEXTS], buffer_str(shown)) !=
		    INTERNER_MISSING ||
	    interner_find_text(&interning->shown_keys, buffer_str(shown)) != INTERNER_MISSING)
		buffer_format(shown, " (%u)", interning->shown_keys.count + 2);
	intern_text(&interning->shown_keys, buffer_str(shown));
	return buffer_str(shown);
}

static void define_with_original(struct perfetto_interning *interning, unsigned table, uint32_t id,
				 struct str shown, struct str original)
{
	char *body, *at = begin_entry(interning, table, id, shown.len + original.len, &body);
	/* A reader takes this name for the lack of one. */
	bool is_ambiguous = table == EVENT_NAMES && str_is(shown, UNNAMED_SLICE);

	at = pb_bytes(at, TEXT, shown);
	if (is_ambiguous || !str_equal(shown, original))
		at = pb_bytes(at, ORIGINAL_TEXT, original);
	end_entry(interning, body, at);
}

/* A frame's file is its mapping, whose path Perfetto shows after a slash of its own. */
static void define_mapping(struct perfetto_interning *interning, uint32_t file)
{
	struct str path = catalog_text(interning->catalog, file);
	char *body;

	if (file)
		define(interning, MAPPING_PATHS, file, str_after(path, *path.data == '/'));

	char *at = begin_entry(interning, MAPPINGS, file, 0, &body);

	if (file)
		at = pb_varint(pb_varint(at, MAPPING_PATH, file + 1u), MAPPING_IS_RELATIVE,
			       *path.data != '/');
	end_entry(interning, body, at);
}

bool perfetto_is_first_use(struct perfetto_interning *interning, enum interned_use use,
			   uint32_t text)
{
	ARRAY_RESERVE(interning->text_uses, interning->text_capacity, text + 1ul);

	bool is_first = !(interning->text_uses[text] >> use & 1);

	interning->text_uses[text] |= (uint8_t)(1 << use);
	return is_first;
}

void perfetto_define_text(struct perfetto_interning *interning, enum interned_use use,
			  uint32_t text)
{
	struct str value = catalog_text(interning->catalog, text);
	unsigned names = use == USE_NAME ? EVENT_NAMES : CATEGORIES;

	perfetto_is_first_use(interning, use, text);
	if (use == USE_MAPPING)
		define_mapping(interning, text);
	else if (use == USE_ARG_VALUE)
		define(interning, ANNOTATION_TEXTS, text, value);
	else if (use == USE_ARG_KEY)
		define_with_original(interning, ANNOTATION_NAMES, text, shown_key(interning, value),
				     value);
	else if (interning->is_lossless)
		define_with_original(interning, names, text,
				     shown_name(interning, value, UNNAMED_SLICE), value);
	else
		define(interning, names, text, shown_name(interning, value, UNNAMED_SLICE));
}

void perfetto_define_own(struct perfetto_interning *interning, enum interned_use use, uint64_t iid,
			 struct str text)
{
	if (use == USE_ARG_KEY)
		intern_text(&interning->shown_keys, text);
	define(interning, use == USE_ARG_KEY ? ANNOTATION_NAMES : ANNOTATION_TEXTS,
	       iid - interning->first_iid, text);
}

static void define_frame(struct perfetto_interning *interning, uint32_t id)
{
	struct frame frame = catalog_frame(interning->catalog, id);
	uint64_t mapping = perfetto_text_iid(interning, USE_MAPPING, frame.file);
	char *body;

	shown_name(interning, catalog_text(interning->catalog, frame.name), UNNAMED_FUNCTION);
	/* The flame graph goes by name, and would make one function of all anonymous ones. */
	if (!frame.name && frame.file && frame.line)
		buffer_format(&interning->text, " %.*s:%u",
			      STR_ARG(str_last_part(catalog_text(interning->catalog, frame.file))),
			      frame.line);
	define(interning, FUNCTION_NAMES, id, buffer_str(&interning->text));

	char *at = begin_entry(interning, FRAMES, id, 0, &body);

	at = pb_varint(pb_varint(at, FRAME_FUNCTION, id + 1u), FRAME_MAPPING, mapping);
	end_entry(interning, body,
		  pb_varint(at, FRAME_REL_PC, (uint64_t)frame.column << 32 | frame.line));
	ARRAY_RESERVE(interning->frame_defined, interning->frame_capacity, id + 1ul);
	interning->frame_defined[id] = true;
}

/* The fields of a stack's frames, which it defines. Those of the last stack's outer frames are
 * used again. */
static struct str encode_frames(struct perfetto_interning *interning, struct str stack)
{
	size_t shared = stack_shared_bytes(stack, buffer_str(&interning->last_stack));
	struct buffer *fields = &interning->last_fields;

	ARRAY_RESERVE(interning->field_ends, interning->field_end_capacity, stack.len + 1);
	fields->len = interning->field_ends[shared];

	char *at = buffer_room(fields, 3 * (stack.len - shared) + 1), *start = fields->data;
	uint32_t *ends = interning->field_ends;

	for (const char *next = stack.data + shared; next < str_end(stack);) {
		uint32_t frame = stack_take_frame(&next);

		if (unlikely(frame >= interning->frame_capacity ||
			     !interning->frame_defined[frame]))
			define_frame(interning, frame);
		at = pb_short_varint(at, CALLSTACK_FRAME, frame + 1u);
		ends[next - stack.data] = (uint32_t)(at - start);
	}
	buffer_commit(fields, at);
	interning->last_stack.len = shared;
	buffer_append_str(&interning->last_stack, str_after(stack, shared));
	return buffer_str(fields);
}

uint64_t perfetto_stack_iid(struct perfetto_interning *interning, struct str stack)
{
	uint64_t hash = hash_str(stack, 0), iid = map_get(&interning->iid_of_stack, hash);

	if (iid)
		return iid;

	struct str fields = encode_frames(interning, stack);
	char *body,
		*at = begin_entry(interning, CALLSTACKS, interning->stack_count, fields.len, &body);

	end_entry(interning, body, put_bytes(at, fields.data, fields.len));
	if (interning->iid_of_stack.count == MAX_REMEMBERED_STACKS)
		map_clear(&interning->iid_of_stack);
	map_set(&interning->iid_of_stack, hash, ++interning->stack_count);
	return interning->stack_count;
}
