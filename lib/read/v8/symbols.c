#include "lib/read/v8/symbols.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/read/demangle.h"

#define MAX_SEGMENTS 16
#define MAX_NAME_BYTES 1024
#define SYMBOLS_PER_READ 2048

struct entry {
	uint32_t offset, size, name; /* the name is an offset in the string table */
};

struct symbol_table {
	struct symbol_table *next;
	unsigned references;
	int fd; /* of `names_file`: the file itself, or its separate debug file */
	struct stat file, names_file;
	uint64_t code_end, names_offset;
	struct entry *entries;
	size_t count, capacity;
};

/* The mutex guards the list and the references, and is never held while waiting for the disk. */
static struct {
	pthread_mutex_t mutex;
	struct symbol_table *first;
	size_t used_bytes;
} tables = { .mutex = PTHREAD_MUTEX_INITIALIZER };

struct code_segments {
	GElf_Phdr segments[MAX_SEGMENTS];
	size_t count;
};

static struct code_segments find_code_segments(Elf *elf)
{
	struct code_segments code = { .count = 0 };
	GElf_Phdr segment;

	for (int i = 0; code.count < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
			code.segments[code.count++] = segment;
	return code;
}

/* A stripped file still has the symbols that it exports. */
static bool find_symbol_section(Elf *elf, GElf_Shdr *symbols, GElf_Shdr *names)
{
	GElf_Shdr header;

	symbols->sh_type = SHT_NULL;
	for (Elf_Scn *section = NULL;
	     (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);)
		if (header.sh_type == SHT_SYMTAB ||
		    (header.sh_type == SHT_DYNSYM && symbols->sh_type == SHT_NULL))
			*symbols = header;
	return symbols->sh_type != SHT_NULL &&
	       gelf_getshdr(elf_getscn(elf, symbols->sh_link), names);
}

static void add_symbol(struct symbol_table *table, const struct code_segments *code,
		       const Elf64_Sym *symbol)
{
	if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !symbol->st_size ||
	    symbol->st_size > UINT32_MAX)
		return;
	for (const GElf_Phdr *segment = code->segments; segment < code->segments + code->count;
	     segment++) {
		uint64_t inside = symbol->st_value - segment->p_vaddr;

		if (inside < segment->p_filesz && segment->p_offset + inside <= UINT32_MAX) {
			ARRAY_RESERVE(table->entries, table->capacity, table->count + 1);
			table->entries[table->count++] =
				(struct entry){ (uint32_t)(segment->p_offset + inside),
						(uint32_t)symbol->st_size, symbol->st_name };
			return;
		}
	}
}

/* A radix sort: for Node's symbols, qsort() takes longer than reading a small log. */
static void sort_by_offset(struct entry *entries, size_t count)
{
	struct entry *scratch = must_realloc(NULL, count * sizeof(*entries));
	struct entry *from = entries, *to = scratch;

	for (unsigned shift = 0; shift < 32; shift += CHAR_BIT) {
		size_t next[UINT8_MAX + 2] = { 0 };
		struct entry *filled = to;

		for (size_t i = 0; i < count; i++)
			next[(uint8_t)(from[i].offset >> shift) + 1]++;
		for (size_t byte = 1; byte <= UINT8_MAX; byte++)
			next[byte] += next[byte - 1];
		for (size_t i = 0; i < count; i++)
			to[next[(uint8_t)(from[i].offset >> shift)]++] = from[i];
		to = from;
		from = filled;
	}
	free(scratch);
}

/* In pieces, since libelf would load the whole section: megabytes, for Node. */
static void read_symbols(struct symbol_table *table, const GElf_Shdr *section,
			 const struct code_segments *code, size_t max_bytes)
{
	size_t max_count =
		(max_bytes - MIN(symbol_tables_bytes(), max_bytes)) / sizeof(struct entry);
	Elf64_Sym symbols[SYMBOLS_PER_READ];
	ssize_t got;

	for (uint64_t at = 0;
	     at < section->sh_size && table->count < max_count &&
	     (got = file_read_at(table->fd, symbols, MIN(sizeof(symbols), section->sh_size - at),
				 section->sh_offset + at)) > 0;
	     at += sizeof(symbols))
		for (size_t i = 0; i < (size_t)got / sizeof(*symbols) && table->count < max_count;
		     i++)
			add_symbol(table, code, &symbols[i]);
	table->entries = must_realloc(table->entries, table->count * sizeof(struct entry));
	sort_by_offset(table->entries, table->count);
}

/* Where Debian's and Fedora's debug packages put the symbols that were stripped from a file. */
static int open_debug_file(Elf *elf)
{
	struct buffer path = { 0 };
	GElf_Shdr header;
	GElf_Nhdr note;
	size_t name_at, id_at;

	for (Elf_Scn *section = NULL; !path.len && (section = elf_nextscn(elf, section)) &&
				      gelf_getshdr(section, &header);) {
		Elf_Data *data = header.sh_type == SHT_NOTE && header.sh_size < KiB
					 ? elf_getdata(section, NULL)
					 : NULL;

		if (!data || !gelf_getnote(data, 0, &note, &name_at, &id_at) ||
		    note.n_type != NT_GNU_BUILD_ID)
			continue;
		buffer_format(&path, "/usr/lib/debug/.build-id/");
		for (size_t i = 0; i < note.n_descsz; i++)
			buffer_format(&path, i ? "%02x" : "%02x/",
				      ((const uint8_t *)data->d_buf)[id_at + i]);
		buffer_format(&path, ".debug");
	}

	int fd = path.len ? open(path.data, O_RDONLY | O_CLOEXEC) : -1;

	buffer_free(&path);
	return fd;
}

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

static void load(struct symbol_table *table, size_t max_bytes)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	GElf_Shdr symbols, names;

	pthread_once(&once, start_libelf);

	Elf *elf = elf_begin(table->fd, ELF_C_READ, NULL);

	struct code_segments code = find_code_segments(elf);
	int debug_fd = open_debug_file(elf);

	for (size_t i = 0; i < code.count; i++)
		table->code_end =
			MAX(table->code_end, code.segments[i].p_offset + code.segments[i].p_filesz);
	if (debug_fd >= 0) {
		elf_end(elf);
		close(table->fd);
		table->fd = debug_fd;
		elf = elf_begin(debug_fd, ELF_C_READ, NULL);
	}
	if (gelf_getclass(elf) == ELFCLASS64 && fstat(table->fd, &table->names_file) == 0 &&
	    find_symbol_section(elf, &symbols, &names)) {
		table->names_offset = names.sh_offset;
		read_symbols(table, &symbols, &code, max_bytes);
	}
	elf_end(elf);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       timespec_ns(a->st_mtim) == timespec_ns(b->st_mtim);
}

/* The path comes from the log, so a device must not even be opened. */
static int open_if_unchanged(const char *path, int64_t recorded_ns, struct stat *status)
{
	if (*path != '/' || stat(path, status) < 0 || !S_ISREG(status->st_mode))
		return -1;

	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0)
		return -1;
	/* Installers preserve a file's modification time, so its creation time is checked too. */
	if (fstat(fd, status) == 0 && S_ISREG(status->st_mode) &&
	    MAX(timespec_ns(status->st_mtim), file_birth_ns(fd)) <= recorded_ns)
		return fd;
	close(fd);
	return -1;
}

static void free_table(struct symbol_table *table)
{
	close(table->fd);
	free(table->entries);
	free(table);
}

/* With the mutex held. */
static void add_reference(struct symbol_table *table)
{
	if (!table->references++)
		tables.used_bytes += table->count * sizeof(struct entry);
}

/* Returns a reference to the table of that file. If there is none, `loaded` becomes it, unless that
 * is NULL. */
static struct symbol_table *share_table(const struct stat *file, struct symbol_table *loaded)
{
	pthread_mutex_lock(&tables.mutex);

	struct symbol_table *table = tables.first;

	while (table && !is_same_file(&table->file, file))
		table = table->next;
	if (!table && loaded) {
		loaded->next = tables.first;
		tables.first = table = loaded;
	}
	if (table)
		add_reference(table);
	pthread_mutex_unlock(&tables.mutex);
	return table;
}

static struct symbol_table *open_table(const struct symbol_query *query)
{
	struct stat status;
	int fd = open_if_unchanged(query->path, query->recorded_ns, &status);

	if (fd < 0)
		return NULL;

	struct symbol_table *table = share_table(&status, NULL);

	if (table) {
		close(fd);
	} else {
		struct symbol_table *loaded = must_alloc(sizeof(*loaded));

		*loaded = (struct symbol_table){ .fd = fd, .file = status };
		load(loaded, query->max_bytes);
		/* Another thread may have loaded it meanwhile. */
		table = share_table(&status, loaded);
		if (table != loaded)
			free_table(loaded);
	}

	/* A mapping ends with the page that the code ends in. */
	uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);

	if (table->count &&
	    (table->code_end + page_bytes - 1) / page_bytes * page_bytes == query->mapped_bytes)
		return table;
	symbol_table_release(table);
	symbol_tables_close_unused();
	return NULL;
}

static const struct entry *find_entry(const struct symbol_table *table, uint64_t offset)
{
	size_t low = 0, high = table->count;

	while (high - low > 1) {
		size_t middle = (low + high) / 2;

		*(table->entries[middle].offset <= offset ? &low : &high) = middle;
	}
	return offset - table->entries[low].offset < table->entries[low].size ? &table->entries[low]
									      : NULL;
}

bool symbol_table_find(const struct symbol_table *table, uint64_t *offset)
{
	const struct entry *entry = find_entry(table, *offset);

	if (entry)
		*offset = entry->offset;
	return entry;
}

static void read_name(const struct symbol_table *table, const struct entry *entry,
		      struct buffer *name)
{
	char mangled[MAX_NAME_BYTES + 1] = "";
	struct stat now;

	if (fstat(table->fd, &now) < 0 || !is_same_file(&now, &table->names_file) ||
	    file_read_at(table->fd, mangled, MAX_NAME_BYTES, table->names_offset + entry->name) <=
		    0 ||
	    !*mangled)
		return;
	/* A version follows the name in a full symbol table: "memcpy@@GLIBC_2.14". */
	*strchrnul(mangled + 1, '@') = '\0';
	demangle_append(name, str_of(mangled));
}

void symbol_query_run(struct symbol_query *query)
{
	if (query->path)
		query->table = open_table(query);

	const struct entry *entry = query->table ? find_entry(query->table, query->offset) : NULL;

	if (!entry)
		return;
	query->function_offset = entry->offset;
	query->function_bytes = entry->size;
	read_name(query->table, entry, &query->name);
}

void symbol_query_free(struct symbol_query *query)
{
	symbol_table_release(query->table);
	free(query->path);
	buffer_free(&query->name);
	*query = (struct symbol_query){ 0 };
}

struct symbol_table *symbol_table_retain(struct symbol_table *table)
{
	pthread_mutex_lock(&tables.mutex);
	add_reference(table);
	pthread_mutex_unlock(&tables.mutex);
	return table;
}

void symbol_table_release(struct symbol_table *table)
{
	if (!table)
		return;
	pthread_mutex_lock(&tables.mutex);
	if (!--table->references)
		tables.used_bytes -= table->count * sizeof(struct entry);
	pthread_mutex_unlock(&tables.mutex);
}

size_t symbol_tables_bytes(void)
{
	pthread_mutex_lock(&tables.mutex);

	size_t bytes = tables.used_bytes;

	pthread_mutex_unlock(&tables.mutex);
	return bytes;
}

static struct symbol_table *take_unused(void)
{
	pthread_mutex_lock(&tables.mutex);

	struct symbol_table **link = &tables.first, *table;

	while ((table = *link) && table->references)
		link = &table->next;
	if (table)
		*link = table->next;
	pthread_mutex_unlock(&tables.mutex);
	return table;
}

void symbol_tables_close_unused(void)
{
	for (struct symbol_table *table; (table = take_unused());)
		free_table(table);
}
