/* A program that has Python in it, and runs a script from a function of its own. */
#include <Python.h>

__attribute__((noinline)) static int run_plugin(const char *script)
{
    return PyRun_SimpleString(script) ? 1 : 0;
}

int main(int count, char **arguments)
{
    Py_Initialize();
    int status = count > 1 ? run_plugin(arguments[1]) : 2;
    return Py_FinalizeEx() ? 3 : status;
}
