//! A client's socket and an answer's body, each of which notes what happens in its connection's [`Activity`].

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::server::TlsStream;

use super::{
    activity::{Activity, Exchange},
    permit::ConnectionPermit,
};
use crate::transport::{Body, Socket, Stream};

/// How much of a response HTTP/2 queues for one stream before it asks for more.
pub const SEND_BUFFER: usize = 64 << 10;

pub struct WatchedBody {
    body: Body,
    /// hyper ends a stream's task once it has queued the last chunk, however large, and then the stream cannot be
    /// reset. So over HTTP/2 the last byte of a large chunk follows on its own.
    last_byte: Option<Bytes>,
    exchange: Exchange,
}

impl WatchedBody {
    pub fn new(body: Body, mut exchange: Exchange) -> WatchedBody {
        exchange.set_working(false);
        WatchedBody { body, last_byte: None, exchange }
    }
}

impl hyper::body::Body for WatchedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(last_byte) = self.last_byte.take() {
            return Poll::Ready(Some(Ok(Frame::data(last_byte))));
        }
        let mut frame = Pin::new(&mut self.body).poll_frame(context);
        self.exchange.set_working(frame.is_pending());
        if let Poll::Ready(Some(Ok(frame))) = &mut frame
            && let Some(chunk) = frame.data_mut()
        {
            self.exchange.note_unsent(chunk.len());
            if chunk.len() > SEND_BUFFER && self.exchange.activity.is_multiplexed() {
                self.last_byte = Some(chunk.split_off(chunk.len() - 1));
            }
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.last_byte.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub trait ClientStream: Stream {
    fn socket(&self) -> &Socket;
}

impl ClientStream for Socket {
    fn socket(&self) -> &Socket {
        self
    }
}

impl ClientStream for TlsStream<Socket> {
    fn socket(&self) -> &Socket {
        self.get_ref().0
    }
}

pub struct WatchedStream {
    stream: Box<dyn ClientStream>,
    activity: Arc<Activity>,
    _permit: ConnectionPermit,
}

impl WatchedStream {
    pub fn new(stream: Box<dyn ClientStream>, activity: Arc<Activity>, permit: ConnectionPermit) -> WatchedStream {
        WatchedStream { stream, activity, _permit: permit }
    }
}

impl AsyncRead for WatchedStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(ready!(Pin::new(&mut self.stream).poll_read(context, into)).inspect(|()| self.activity.note_read()))
    }
}

impl AsyncWrite for WatchedStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(context, slices));
        Poll::Ready(written.inspect(|bytes| self.activity.note_written(*bytes)))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.activity.take_error_check() {
            self.stream.socket().take_error()?;
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
