#include "daemon/outputs/disk_space.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/pages.h"
#include "lib/spool/store.h"

#define MIN_FREE_INODES 32

/* Some file systems refuse all writes while they show free space. */
static bool takes_writes(const char *dir)
{
	static const char page[PAGE_BYTES] = "?";
	int fd = file_open_scratch(dir);
	bool takes = fd >= 0 && file_write(fd, page, sizeof(page)) == 0 && fdatasync(fd) == 0;

	if (fd >= 0)
		close(fd);
	return takes;
}

static bool has_room(const char *dir, const struct retention *keep, uint64_t spool_bytes)
{
	struct statvfs disk;

	if (statvfs(dir, &disk) < 0 || (disk.f_files && disk.f_favail < MIN_FREE_INODES))
		return false;

	double disk_bytes = (double)disk.f_blocks * (double)disk.f_frsize;
	double free_bytes = (double)disk.f_bavail * (double)disk.f_frsize;

	return (free_bytes + (double)spool_bytes >= disk_bytes / 2 ||
		(keep->bytes && free_bytes > (double)keep->bytes) ||
		(keep->share_of_disk > 0 && free_bytes > keep->share_of_disk * disk_bytes)) &&
	       takes_writes(dir);
}

bool disks_are_too_small(const struct config *config, const struct output_config *output)
{
	struct stat state, files;
	const char *dir = output->syntax->is_directory ? output->dir : config->state_dir;
	uint64_t spool_bytes = store_bytes(config->state_dir, STORE_SEGMENT, 0, UINT64_MAX);

	if (stat(config->state_dir, &state) < 0 || stat(dir, &files) < 0)
		return false;
	if (state.st_dev == files.st_dev)
		return has_room(dir, &output->keep, spool_bytes);
	return has_room(dir, &output->keep, 0) &&
	       has_room(config->state_dir, &(struct retention){ .bytes = config->spool_bytes },
			spool_bytes);
}
