//! Waits of each kind, and cycles of locks. With an argument, a healthy program that contends.
use std::sync::{mpsc, Arc, Barrier, Condvar, Mutex, RwLock};
use std::thread;

static USERS: Mutex<u32> = Mutex::new(0);

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().name(name.into()).spawn(work).unwrap()
}

macro_rules! cycle {
    ($name:literal, $make:expr, |$lock:ident| $first:expr, $second:expr) => {
        let (one, two, both) = (Arc::new($make), Arc::new($make), Arc::new(Barrier::new(2)));
        for (number, mine, theirs) in [(1, one.clone(), two.clone()), (2, two, one)] {
            let both = both.clone();
            spawn(&format!("{} {}", $name, number), move || {
                let $lock = &mine;
                let held = $first;
                both.wait();
                let $lock = &theirs;
                let wanted = $second;
                println!("{}", *held + *wanted);
            });
        }
    };
}

#[inline(never)]
fn serve(query: &str, owned: String, limit: u64) {
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    println!("{} {} {}", query, owned, limit);
}

fn hang() {
    cycle!("mutex", Mutex::new(0), |lock| lock.lock().unwrap(), lock.lock().unwrap());
    cycle!("rwlock", RwLock::new(0), |lock| lock.read().unwrap(), lock.write().unwrap());
    cycle!("parked", parking_lot::Mutex::new(0), |lock| lock.lock(), lock.lock());
    cycle!("parked rw", parking_lot::RwLock::new(0), |lock| lock.write(), lock.read());
    std::mem::forget(USERS.lock());
    spawn("static", || drop(USERS.lock()));
    spawn("condvar", || drop(Condvar::new().wait(Mutex::new(0).lock().unwrap())));
    let (sender, receiver) = mpsc::channel::<u32>();
    std::mem::forget(sender);
    let receiving = spawn("receive", move || drop(receiver.recv()));
    spawn("join", move || drop(receiving.join()));
    let (sender, receiver) = mpsc::sync_channel(0);
    std::mem::forget(receiver);
    spawn("send", move || drop(sender.send(1)));
}

fn contend() {
    let locks = Arc::new((Mutex::new(0u64), parking_lot::Mutex::new(0u64)));
    for _ in 0..8 {
        let locks = locks.clone();
        spawn("contends", move || loop {
            let mut first = locks.0.lock().unwrap();
            *first += 1;
            thread::yield_now();
            drop(first);
            let mut second = locks.1.lock();
            thread::yield_now();
            *second += 1;
        });
    }
}

fn main() {
    let count = std::env::args().count();
    if count > 1 {
        contend()
    } else {
        hang()
    }
    serve("select größe", "owned".repeat(count), 1 << 40);
}
