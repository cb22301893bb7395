#include "tests/fuzz/support/reader.h"

void fuzz_reader(const struct reader *reader, struct str input)
{
	static struct config *config;
	struct pipeline_options options = { .reader = reader };

	if (!config) {
		config = config_new();
		REQUIRE(!config_read_file(config, FUZZ_DIR "/support/rules.json",
					  &(struct error){ 0 }));
	}
	options.config = config;
	options.mode = take_byte(&input);
	/* One at a time, since writing is most of the cost of a short input. */
	options.outputs = &config->outputs[options.mode / MODE_COUNT % config->output_count];
	options.output_count = 1;
	options.chunk_bytes = take_byte(&input);
	pipeline_run(&options, input);
}
