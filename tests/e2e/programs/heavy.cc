// Takes a compiler some seconds, and drives its stacks deep.
#include <regex>

bool both_match(const std::string &narrow, const std::wstring &wide)
{
    return std::regex_match(narrow, std::regex("a+")) && std::regex_match(wide, std::wregex(L"b+"));
}
