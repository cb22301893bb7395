#include "common.hpp"

bool is_valid(const std::string &name)
{
#ifdef VALIDATE
	return std::regex_match(name, std::regex("[a-z]+"));
#else
	return !name.empty();
#endif
}
