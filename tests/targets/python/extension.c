/* An extension module that calls back into Python, and that takes a mutex and the GIL crosswise. */
#include <Python.h>
#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t has_mutex, has_gil;

static PyObject *call_back(PyObject *self, PyObject *function)
{
    PyObject *result = PyObject_CallObject(function, NULL);
    Py_XDECREF(result);
    return result ? PyLong_FromLong(self != NULL) : NULL;
}

static PyObject *fetch(PyObject *self, PyObject *nothing)
{
    PyThreadState *state = PyEval_SaveThread();
    pthread_mutex_lock(&pool_lock);
    sem_post(&has_mutex);
    sem_wait(&has_gil);
    PyEval_RestoreThread(state);
    pthread_mutex_unlock(&pool_lock);
    return PyLong_FromLong(self != nothing);
}

static PyObject *stats(PyObject *self, PyObject *nothing)
{
    PyThreadState *state = PyEval_SaveThread();
    sem_wait(&has_mutex);
    PyEval_RestoreThread(state);
    sem_post(&has_gil);
    pthread_mutex_lock(&pool_lock);
    pthread_mutex_unlock(&pool_lock);
    return PyLong_FromLong(self != nothing);
}

PyMODINIT_FUNC PyInit_extension(void)
{
    static PyMethodDef methods[] = {{"call_back", call_back, METH_O},
                                    {"fetch", fetch, METH_NOARGS},
                                    {"stats", stats, METH_NOARGS},
                                    {0}};
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "extension", NULL, -1, methods};
    sem_init(&has_mutex, 0, 0);
    sem_init(&has_gil, 0, 0);
    return PyModule_Create(&module);
}
