// An idle pool whose workers take turns, under a mutex, at waiting for a job.
use std::sync::{mpsc, Arc, Mutex};

fn main() {
    let (_jobs, queue) = mpsc::channel::<u8>();
    let queue = Arc::new(Mutex::new(queue));
    for _ in 0..4 {
        let queue = queue.clone();
        std::thread::spawn(move || loop {
            let job = queue.lock().unwrap().recv().unwrap();
            println!("{}", job);
        });
    }
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}
