/* lib/sourcemap/url.h: the URLs and paths by which profiles, scripts and maps name files.
 *
 * The caller frees each string that is returned. */
#pragma once

#include "lib/base/buffer.h"

/* Appends the path of a file: URL, percent-decoded and without its query. It may not be valid
 * UTF-8. Returns false, and appends nothing, for any other text. */
bool url_append_file_path(struct buffer *out, struct str url);
/* A path as it is, a file: URL as its path, and another URL without its query. */
char *url_simplify(struct str url);
/* What `reference` names, as seen from the file `base`. Both are simplified. */
char *url_resolve(struct str base, struct str reference);
/* Of "webpack://shop/./src/a.ts" and its like, "src/a.ts". NULL for any other URL. */
char *url_project_path(struct str url);
