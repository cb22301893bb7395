/* tests/bench/simdjson_parse.cpp: a limit. Loads a file, parses each line with simdjson, and prints
 * the number of lines parsed and the CPU time of the parsing alone. */
#include <simdjson.h>

#include <cstdio>
#include <ctime>

int main(int argc, char **argv)
{
	simdjson::padded_string input;

	if (argc != 2 || simdjson::padded_string::load(argv[1]).get(input)) {
		fputs("usage: simdjson_parse READABLE_FILE\n", stderr);
		return 2;
	}

	simdjson::dom::parser parser;
	std::string_view rest = input;
	size_t parsed = 0;
	clock_t start = clock();

	for (size_t len; (len = rest.find('\n')) != rest.npos; rest.remove_prefix(len + 1))
		parsed += !parser.parse(rest.data(), len, /* realloc_if_needed */ false).error();
	printf("{\"parsed\":%zu,\"cpuSeconds\":%.6f}\n", parsed,
	       static_cast<double>(clock() - start) / CLOCKS_PER_SEC);
	return 0;
}
