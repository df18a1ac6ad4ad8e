/* One thread in each of Qt's waits. */
#include "target.h"

#include <QtCore/QMutex>
#include <QtCore/QReadWriteLock>
#include <QtCore/QSemaphore>
#include <QtCore/QWaitCondition>

static QMutex settings_lock;
static QReadWriteLock table_lock;

static void *lock_settings(void *)
{
    const QMutexLocker guard(&settings_lock);
    return nullptr;
}

static void *read_table(void *)
{
    const QReadLocker guard(&table_lock);
    return nullptr;
}

static void *take_slot(void *)
{
    QSemaphore().acquire();
    return nullptr;
}

static void *await_work(void *)
{
    QMutex lock;
    const QMutexLocker guard(&lock);
    QWaitCondition().wait(&lock);
    return nullptr;
}

int main()
{
    settings_lock.lock();
    table_lock.lockForWrite();
    start_thread("QMutex", lock_settings, nullptr);
    start_thread("QReadWriteLock", read_table, nullptr);
    start_thread("QSemaphore", take_slot, nullptr);
    start_thread("QWaitCondition", await_work, nullptr);
    say_ready();
    pause();
}
