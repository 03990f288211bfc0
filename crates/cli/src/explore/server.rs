//! A single-user HTTP server on the loopback interface.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use ceilnet_memory::Memory;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::jobs::JobRegistry;
use super::{DetailedError, MemoryView, PhotoView, Reply, Views, dispatch_request};

/// Maximum size of a request body: a 48 MB file in base64, plus the rest of the JSON.
const MAX_BODY_BYTES: usize = 65 << 20;
const MAX_CONCURRENT_JOBS: usize = 4;
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! include_static_files {
    ($($media_type:literal: $($name:literal)*;)*) => {
        &[$($(($name, $media_type, include_bytes!(concat!("../../page/", $name))),)*)*]
    };
}

/// The name, media type and content of every file that is served.
const STATIC_FILES: &[(&str, &str, &[u8])] = include_static_files! {
    "text/html; charset=utf-8": "index.html";
    "text/css": "style.css";
    "text/javascript": "main.js" "common.js" "brush.js" "memory.js" "player.js" "network.js" "photo.js";
    "text/javascript": "modules/controls.js" "modules/network_cells.js" "modules/pattern_sets.js"
        "modules/photo_pane.js" "modules/requests.js" "modules/run_stepper.js" "modules/session.js"
        "modules/stroke_layer.js" "modules/view_store.js" "modules/viewport.js";
    "image/jpeg": "coffee.jpg";
};

pub(crate) struct Server {
    listener: TcpListener,
    state: Arc<ServerState>,
}

struct ServerState {
    port: u16,
    /// The secret that every API request must carry in its `x-key` header.
    access_key: String,
    /// A single-use secret that redirects to the URL with `access_key`. The browser is launched
    /// with it because other local users can read the browser's command line.
    launch_token: String,
    is_launch_token_used: AtomicBool,
    views: Views,
    jobs: JobRegistry,
}

impl Server {
    /// Binds to `port` on 127.0.0.1, or to any free port if it is 0. The page opens `user_memory`.
    pub(crate) fn new(port: u16, user_memory: Option<Memory>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on port {port}"))?;
        listener.set_nonblocking(true)?;
        let state = ServerState {
            port: listener.local_addr()?.port(),
            access_key: generate_secret()?,
            launch_token: generate_secret()?,
            is_launch_token_used: false.into(),
            views: Views { memory: MemoryView::new(user_memory)?, photo: PhotoView::default() },
            jobs: JobRegistry::default(),
        };
        Ok(Self { listener, state: state.into() })
    }

    pub(crate) fn page_url(&self) -> String {
        format!("http://127.0.0.1:{}/?key={}", self.state.port, self.state.access_key)
    }

    /// A URL that redirects to [`Self::page_url`] once.
    pub(crate) fn launch_url(&self) -> String {
        format!("http://127.0.0.1:{}/launch/{}", self.state.port, self.state.launch_token)
    }

    /// Serves requests until the process is terminated.
    pub(crate) fn serve_requests(self) -> Result<()> {
        let router = Router::new()
            .route("/", get(|| serve_static_file(Path("index.html".into()))))
            .route("/{*name}", get(serve_static_file))
            .route("/launch/{token}", get(redeem_launch_token))
            .route("/api/{endpoint}", post(handle_api_request))
            .layer(from_fn_with_state(self.state.clone(), enforce_same_origin))
            .with_state(self.state);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MAX_CONCURRENT_JOBS)
            .build()?;
        runtime.block_on(async {
            Ok(axum::serve(tokio::net::TcpListener::from_std(self.listener)?, router).await?)
        })
    }
}

/// Returns 128 random bits in hexadecimal.
fn generate_secret() -> Result<String> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}

/// Rejects cross-origin requests and DNS rebinding, and adds security headers to other responses.
async fn enforce_same_origin(
    State(state): State<Arc<ServerState>>,
    request: Request,
    next: Next,
) -> Response {
    let names_this_server = |value: &HeaderValue, scheme: &str| {
        let port = if state.port == 80 { String::new() } else { format!(":{}", state.port) };
        ["127.0.0.1", "localhost"].iter().any(|host| *value == format!("{scheme}{host}{port}"))
    };
    let headers = request.headers();
    let is_same_origin = headers.get(header::HOST).is_some_and(|host| names_this_server(host, ""))
        && headers.get(header::ORIGIN).is_none_or(|origin| names_this_server(origin, "http://"));
    if !is_same_origin {
        return build_error_response(
            StatusCode::FORBIDDEN,
            "the Host or Origin header does not match this server",
        );
    }
    let security_headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (security_headers, next.run(request).await).into_response()
}

async fn serve_static_file(Path(name): Path<String>) -> Response {
    match STATIC_FILES.iter().find(|(file_name, ..)| *file_name == name) {
        Some(&(_, media_type, content)) => {
            ([(header::CONTENT_TYPE, media_type)], content).into_response()
        }
        None => build_error_response(StatusCode::NOT_FOUND, "file not found"),
    }
}

async fn redeem_launch_token(
    State(state): State<Arc<ServerState>>,
    Path(token): Path<String>,
) -> Response {
    if bool::from(token.as_bytes().ct_eq(state.launch_token.as_bytes()))
        && !state.is_launch_token_used.swap(true, Relaxed)
    {
        return Redirect::to(&format!("/?key={}", state.access_key)).into_response();
    }
    build_error_response(
        StatusCode::FORBIDDEN,
        "invalid or used launch token: open the URL that `ceilnet explore` printed",
    )
}

async fn handle_api_request(
    State(state): State<Arc<ServerState>>,
    Path(endpoint): Path<String>,
    request: Request,
) -> Response {
    let (parts, body) = request.into_parts();
    let get_header = |name: &str| parts.headers.get(name).map_or_default(HeaderValue::as_bytes);
    if !bool::from(get_header("x-key").ct_eq(state.access_key.as_bytes())) {
        return build_error_response(
            StatusCode::FORBIDDEN,
            "invalid access key: open the URL that `ceilnet explore` printed",
        );
    }
    let job_id = get_header("x-job").to_vec();
    if endpoint == "progress" {
        return build_json_response(
            StatusCode::OK,
            &json!({"share": state.jobs.get_progress(&job_id)}),
        );
    }
    let Ok(body) = to_bytes(body, MAX_BODY_BYTES).await else {
        return build_error_response(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the image exceeds the page's limit of 48 MB: use the command line",
        );
    };
    let worker_state = state.clone();
    let work = move || dispatch_request(&worker_state.views, &endpoint, &body);
    match state.jobs.run_job(job_id, work).await {
        Ok(Reply::Json(value)) => build_json_response(StatusCode::OK, &value),
        Ok(Reply::File { media_type, content }) => {
            ([(header::CONTENT_TYPE, media_type)], content).into_response()
        }
        Err(error) => {
            let details = error.downcast_ref().map(|DetailedError { details, .. }| details);
            let body = json!({"error": format!("{error:#}"), "details": details});
            build_json_response(StatusCode::BAD_REQUEST, &body)
        }
    }
}

fn build_error_response(status: StatusCode, message: &str) -> Response {
    build_json_response(status, &json!({"error": message}))
}

fn build_json_response(status: StatusCode, value: &Value) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], value.to_string()).into_response()
}
