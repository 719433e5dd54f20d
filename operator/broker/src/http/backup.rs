//! The admin API's backups and restores.
//!
//! A backup is one response. A restore is a request for each piece of the file, so that a refusal reaches its caller at
//! once, and a last one that makes it take effect.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use busway_model::Refusal;
use bytes::Bytes;
use tokio::sync::{Mutex, mpsc};

use crate::access_log::ADMIN;
use crate::admission::Place;
use crate::backup::{self, Reader, RestoreOptions, Restored, Unreadable};
use crate::namespace::restore_is_over;
use crate::shared::Shared;
use crate::store::StoreError;

/// A backup keeps the store from freeing space, so one that is not read for this long is ended.
const STALL: Duration = Duration::from_secs(120);
/// How many records are stored while a restore has the namespace.
const RECORDS_AT_ONCE: usize = 256;

struct Backups {
    shared: Arc<Shared>,
    /// The latest restore's id, and its file so far.
    upload: Mutex<Option<(u64, Reader)>>,
}

struct Refused(Refusal);

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, Json(self.0)).into_response()
    }
}

pub fn router<S>(shared: Arc<Shared>) -> Router<S> {
    Router::new()
        .route("/busway/v1/backup", get(back_up))
        .route("/busway/v1/restores", post(begin))
        .route("/busway/v1/restores/{id}", post(add_piece).put(finish).delete(abandon))
        .with_state(Arc::new(Backups { shared, upload: Mutex::default() }))
}

async fn back_up(
    State(backups): State<Arc<Backups>>,
    Extension(place): Extension<Arc<Place>>,
) -> Result<Response, Refused> {
    // An empty backup would take the place of a good one.
    let store = backups.shared.durably(|namespace| namespace.require_settings().map(|_| namespace.journal.store()));
    let (store, peer) = (store.await.map_err(Refused)?, place.peer);
    let ((written, mut unsent), (sent, mut body)) = (mpsc::channel::<Bytes>(1), mpsc::channel(1));
    tokio::task::spawn_blocking(move || {
        let unread = |_| StoreError("its caller has stopped reading".to_owned());
        match backup::write(&*store, |piece| written.blocking_send(piece).map_err(unread)) {
            Ok(contents) => tracing::info!(%peer, contents.entities, contents.messages, "a backup has been taken"),
            Err(cause) => tracing::warn!(%peer, %cause, "a backup has failed"),
        }
    });
    tokio::spawn(async move {
        while let Some(piece) = unsent.recv().await
            && sent.send_timeout(Ok::<_, Infallible>(piece), STALL).await.is_ok()
        {}
    });
    let body = Body::from_stream(futures::stream::poll_fn(move |context| body.poll_recv(context)));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], body).into_response())
}

async fn begin(State(backups): State<Arc<Backups>>, Json(options): Json<RestoreOptions>) -> Result<Json<u64>, Refused> {
    let mut upload = backups.upload.lock().await;
    let id = backups.shared.durably(|namespace| namespace.begin_restore(options)).await.map_err(Refused)?;
    *upload = Some((id, Reader::default()));
    Ok(Json(id))
}

impl Backups {
    /// A file that cannot be read ends its restore.
    async fn read<T>(&self, id: u64, read: impl FnOnce(&mut Reader) -> Result<T, Unreadable>) -> Result<T, Refused> {
        let mut upload = self.upload.lock().await;
        let (_, reader) = upload.as_mut().filter(|(latest, _)| *latest == id).ok_or(Refused(restore_is_over()))?;
        read(reader).map_err(|fault| {
            let message = format!("the backup {fault}");
            *upload = None;
            self.shared.with(|namespace| namespace.abandon_restore(id, &message));
            Refused(Refusal::invalid(message))
        })
    }
}

/// The answer promises nothing, so it waits for the disk only when that is behind.
async fn add_piece(State(backups): State<Arc<Backups>>, Path(id): Path<u64>, piece: Bytes) -> Result<(), Refused> {
    let records = backups.read(id, |reader| reader.read(&piece)).await?;
    let (mut rest, mut staging) = (&records[..], Staging { shared: &backups.shared, id, is_done: false });
    // Even a piece without a whole record shows that the caller is there.
    while !staging.is_done {
        backups.shared.caught_up().await;
        let step = &rest[..rest.len().min(RECORDS_AT_ONCE)];
        rest = &rest[backups.shared.with(|namespace| namespace.continue_restore(id, step)).0.map_err(Refused)?..];
        staging.is_done = rest.is_empty();
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// Records that have been read cannot be sent again, so a request that is dropped half-way ends the restore.
struct Staging<'a> {
    shared: &'a Shared,
    id: u64,
    is_done: bool,
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        if !self.is_done {
            self.shared.with(|namespace| namespace.abandon_restore(self.id, "a request of it was cut off"));
        }
    }
}

async fn finish(
    State(backups): State<Arc<Backups>>,
    Extension(place): Extension<Arc<Place>>,
    Path(id): Path<u64>,
) -> Result<Json<Restored>, Refused> {
    backups.read(id, |reader| std::mem::take(reader).finish()).await?;
    let restored = backups.shared.durably(|namespace| {
        namespace.access_log.actor = Some((ADMIN.to_owned(), place.peer));
        namespace.finish_restore(id)
    });
    restored.await.map(Json).map_err(Refused)
}

async fn abandon(State(backups): State<Arc<Backups>>, Path(id): Path<u64>) {
    backups.upload.lock().await.take_if(|(latest, _)| *latest == id);
    backups.shared.with(|namespace| namespace.abandon_restore(id, "its caller has withdrawn it"));
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::namespace::Namespace;
    use crate::store::{BEHIND_BYTES, Journal, MemoryStore, Table};

    #[tokio::test]
    async fn a_request_that_is_dropped_half_way_ends_the_restore() {
        let store = Arc::new(MemoryStore::default());
        let namespace = Namespace::load(Journal::open(store.clone()).unwrap()).unwrap();
        let (shared, _committer) = Shared::start(namespace).unwrap();
        let backups = State(Arc::new(Backups { shared: shared.clone(), upload: Mutex::default() }));
        let Ok(Json(id)) = begin(backups.clone(), Json(RestoreOptions::default())).await else { panic!("refused") };
        let goes_on = async || add_piece(backups.clone(), Path(id), Bytes::new()).await.is_ok();
        assert!(goes_on().await);

        {
            let _slow_disk = store.gate.lock();
            shared.with(|namespace| namespace.journal.put(Table::Bodies.key(0), vec![0; BEHIND_BYTES].into()));
            assert!(goes_on().now_or_never().is_none());
        }
        assert!(!goes_on().await);
    }
}
