//! Closes a listening socket without resetting the connections that the system has accepted for it.

use std::{io::ErrorKind, net::SocketAddr, time::Duration};

use tokio::net::{TcpListener, TcpStream};

/// How long handshakes that are under way have to end: a round trip, from most of the world or from this machine.
/// It is no longer than that, because a client that is ignored meanwhile loses a second.
pub fn handshake_time(listen: SocketAddr) -> Duration {
    Duration::from_millis(if listen.ip().is_loopback() { 5 } else { 250 })
}

/// Makes the socket ignore new handshakes, and says whether it does. Linux binds a handshake to one of the sockets
/// that share a port, and resets it if that one closes. A client that is ignored repeats its SYN, and finds the other.
#[cfg(target_os = "linux")]
pub fn ignore_new_handshakes(socket: &TcpListener) -> bool {
    use socket2::{SockFilter, SockRef};

    const DROP_SYN: [SockFilter; 4] = [
        SockFilter::new(0x30, 0, 0, 13),       // ldb [13], the TCP flags
        SockFilter::new(0x45, 0, 1, 0x02),     // jset SYN
        SockFilter::new(0x06, 0, 0, 0),        // ret: drop
        SockFilter::new(0x06, 0, 0, u32::MAX), // ret: keep
    ];
    SockRef::from(socket).attach_filter(&DROP_SYN).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn ignore_new_handshakes(_: &TcpListener) -> bool {
    false
}

/// Returns up to `most` of the connections that were waiting.
pub fn close(socket: TcpListener, most: usize) -> Vec<(TcpStream, SocketAddr)> {
    // tokio knows only of those that had arrived when it last polled, so the system is asked directly.
    let Ok(socket) = socket.into_std() else { return Vec::new() };
    let accepted = (0..most).map(|_| socket.accept());
    let accepted = accepted.filter(|it| !it.as_ref().is_err_and(|error| error.kind() == ErrorKind::ConnectionAborted));
    let waiting: Vec<_> = accepted.map_while(Result::ok).collect();
    drop(socket);
    let register = |(stream, address): (std::net::TcpStream, _)| {
        stream.set_nonblocking(true).ok()?;
        Some((TcpStream::from_std(stream).ok()?, address))
    };
    waiting.into_iter().filter_map(register).collect()
}
