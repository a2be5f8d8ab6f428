//! A stretch of network on which a test can lose every packet.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

/// Passes connections to a port of [`Self::HOST`] on to the same port of 127.0.0.1.
pub struct Relay {
    is_cut: Arc<AtomicBool>,
}

impl Relay {
    /// Another address of loopback.
    pub const HOST: &str = "127.0.0.2";

    /// It serves until the process ends.
    pub fn start(port: u16) -> Self {
        let listener = TcpListener::bind((Self::HOST, port)).expect("a loopback port");
        let is_cut = Arc::<AtomicBool>::default();
        let relay = Self { is_cut: is_cut.clone() };
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let Ok(callee) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) else { continue };
                let ends = [caller, callee].map(Arc::new);
                for from in 0..2 {
                    let (from, to, is_cut) = (ends[from].clone(), ends[1 - from].clone(), is_cut.clone());
                    thread::spawn(move || copy(&from, &to, &is_cut));
                }
            }
        });
        relay
    }

    /// From now on nothing arrives, and nobody is told.
    pub fn cut(&self) {
        self.is_cut.store(true, Ordering::Relaxed);
    }
}

fn copy(mut from: &TcpStream, mut to: &TcpStream, is_cut: &AtomicBool) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if !is_cut.load(Ordering::Relaxed) && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
