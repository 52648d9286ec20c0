//! `reuse_port`, and a drain that loses no connection which the system has accepted.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use crate::support::*;

fn sharing(rig: &Rig) -> Gateway {
    rig.gateway(json!({"reuse_port": true}))
}

fn wait_until_closed(gate: &Gateway) {
    eventually(|| Link::connect(gate.port).is_err());
}

#[test]
fn a_port_is_shared_only_if_both_processes_ask() {
    let rig = Rig::new();
    for (old, new) in [(false, true), (true, false)] {
        let old = rig.gateway(json!({"reuse_port": old}));
        let mut new = old.successor(&rig.settings(json!({"reuse_port": new})));
        assert_eq!(new.command.status().unwrap().code(), Some(1));
        assert!(new.log().contains("cannot listen on"));
    }
}

#[test]
fn handovers_under_load_lose_no_request_and_repeat_none() {
    let (rig, is_done) = (Rig::new(), AtomicBool::new(false));
    let mut gate = sharing(&rig);
    let port = gate.port;
    // Even clients connect for each request. Odd ones keep a connection until they are told to close it.
    let client = |client: usize| {
        let (mut link, mut sent) = (None, 0);
        while !is_done.load(SeqCst) && sent < 2000 {
            let answer =
                link.get_or_insert_with(|| Link::connect(port).unwrap()).send(&post(&format!("{client}-{sent}")));
            assert_eq!(answer.outcome(), "201");
            link = link.filter(|_| client % 2 == 1 && answer.header("Connection") != Some("close"));
            sent += 1;
            pass_ms(5);
        }
        sent
    };
    let sent: usize = thread::scope(|scope| {
        let clients = scope.spawn(|| together(8, client));
        for _ in 0..3 {
            let new = gate.successor(&rig.settings(json!({"reuse_port": true}))).start_until_logged("serving");
            gate.signal(Signal::TERM);
            assert_eq!(gate.wait_for_exit().code(), Some(0));
            gate = new;
        }
        is_done.store(true, SeqCst);
        clients.join().unwrap().into_iter().sum()
    });
    assert_eq!((gate.post("0-0").outcome().as_str(), rig.backend.count()), ("201 replayed", sent));
}

#[test]
fn the_successor_alone_answers_while_the_old_process_waits_for_its_attempt() {
    let rig = Rig::new();
    let (old, hold) = (sharing(&rig), rig.backend.hold());
    let mut client = old.begin(&post("k"));
    rig.backend.wait_for(1);
    let new = old.successor(&rig.settings(json!({"reuse_port": true}))).start_until_logged("serving");
    old.signal(Signal::TERM);
    old.wait_for_log("draining");
    eventually(|| (0..30).all(|_| new.admin("/readyz").status() == 200));
    assert_eq!((new.post("k").outcome().as_str(), old.exit_status()), ("409 in_progress", None));
    hold.release();
    assert_eq!((client.answer().charge(), old.wait_for_exit().code()), (1, Some(0)));
    assert_eq!((new.post("k").replayed(), rig.backend.count()), (true, 1));
}

#[test]
fn a_drain_serves_what_waits_in_the_backlog() {
    let rig = Rig::new();
    let (gate, hold) = (rig.gateway(json!({"limits": {"max_connections": 1}})), rig.backend.hold());
    let clients: Vec<_> = (0..10).map(|number| gate.begin(&post(&format!("k{number}")))).collect();
    rig.backend.wait_for(1);
    gate.signal(Signal::TERM);
    wait_until_closed(&gate);
    hold.release();
    assert!(clients.into_iter().all(|mut client| client.answer().status() == 201));
    assert_eq!((gate.wait_for_exit().code(), rig.backend.count()), (Some(0), 10));
}

#[test]
fn a_drain_lets_a_fresh_connection_make_one_request() {
    let rig = Rig::new();
    let gate = rig.plain();
    let mut fresh = gate.connect();
    gate.signal(Signal::TERM);
    wait_until_closed(&gate);
    let answer = fresh.send(&post("k"));
    assert_eq!((answer.charge(), answer.header("Connection")), (1, Some("close")));
    assert_eq!((fresh.until_closed().as_str(), gate.wait_for_exit().code()), ("", Some(0)));
}
