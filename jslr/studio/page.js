// The page sends frames and draws answers. Labels only ever go in as text.
const FPS = 15, TAKES = 3, LONGEST_SIDE = 640;
const COLOURS = ["#b3bac7", "#ff9d3c", "#5ea1ff"]; // body, left hand, right hand
const token = new URLSearchParams(location.search).get("token"), tab = crypto.randomUUID();
const $ = (id) => document.getElementById(id);

let state = { bones: [], examples: [] };
let recording = null; // the label, and the takes so far
let playing = null, answeredAt = -Infinity, savedAt = -Infinity, heldUntil = -Infinity;

async function ask(path, query = {}, body = undefined) {
  const address = `${path}?${new URLSearchParams({ ...query, token })}`;
  const response = await fetch(address, body === undefined ? {} : { method: "POST", body }).catch(() => {
    throw new Error("The studio has stopped. Your takes are saved. Start it again, and open its new address.");
  });
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? await response.json() : { error: await response.text() };
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

function complain(error) {
  say("problem", error?.message ?? "");
  $("problem").hidden = !error;
}

const reporting = (work) => async (event) => {
  event?.preventDefault();
  complain(null);
  await work(event).catch(complain);
};

function draw(canvas, points) {
  const pen = canvas.getContext("2d");
  pen.clearRect(0, 0, canvas.width, canvas.height);
  Object.assign(pen, { lineWidth: 3, lineCap: "round" });
  state.bones.forEach((bones, part) => {
    pen.strokeStyle = COLOURS[part];
    pen.beginPath();
    for (const [from, to] of bones.map((bone) => bone.map((joint) => points[joint]))) {
      if (!from || !to) continue;
      pen.moveTo(from[0] * canvas.width, from[1] * canvas.height);
      pen.lineTo(to[0] * canvas.width, to[1] * canvas.height);
    }
    pen.stroke();
  });
}

function showState(fresh) {
  const hadSigns = state.examples.length > 0;
  state = fresh;
  const [own, model] = $("among").options, hasSigns = state.examples.length > 0;
  model.textContent = `${state.model}'s signs`;
  own.disabled = !hasSigns;
  if (hasSigns !== hadSigns || !hasSigns) $("among").value = hasSigns ? "own" : "model";
  say("file", `in ${state.file}`);
  $("none").hidden = hasSigns;
  const signs = [...Map.groupBy(state.examples, (example) => example.label)];
  $("signs").replaceChildren(...signs.map(([label, examples]) => element(
    "li", { className: "row" }, element("strong", {}, label),
    ...examples.map((example, at) => element("button", {
      title: example.name,
      ariaLabel: `${label}, take ${at + 1}: replay, relabel or remove`,
      onclick: reporting(() => play(example)),
    }, `Take ${at + 1}`)),
  )));
}

function showAnswer(heading, signs) {
  say("answer", heading);
  $("matches").replaceChildren(...signs.map(({ label, probability }) => element(
    "li", {}, element("meter", { value: probability }), `${label} (${Math.round(100 * probability)}%)`,
  )));
}

async function play(example) {
  const mine = (playing = example);
  say("playing", `${example.label}: ${example.name}`);
  $("new-label").value = example.label;
  draw($("replay"), []);
  $("player").showModal();
  if (!example.replays) return;
  const { frames, fps } = await ask("replay", { example: example.id });
  for (let at = 0; playing === mine && $("player").open; at++) {
    draw($("replay"), frames[at % frames.length]);
    await sleep(1000 / fps);
  }
}

async function edit(path, query) {
  $("player").close();
  showState(await ask(path, { example: playing.id, ...query }, ""));
  $("label").focus();
}

function setRecording(value) {
  recording = value;
  say("record", recording ? "Stop" : `Record ${TAKES} takes`);
  $("label").disabled = Boolean(recording);
}

function showFrame(answer) {
  const now = performance.now();
  draw($("skeleton"), answer.points);
  if (answer.error) complain({ message: answer.error });
  if (answer.saved) {
    savedAt = now;
    if (recording && ++recording.takes === TAKES) setRecording(null);
  }
  for (const spot of now < heldUntil ? [] : answer.spots ?? []) {
    answeredAt = now;
    showAnswer(spot.label, [spot, ...spot.runners_up]);
  }
  // Lowering the hands after a sign is a movement too, and should not wipe its answer.
  if (answer.no_sign && now > Math.max(answeredAt + 1500, heldUntil)) showAnswer("No sign", []);

  const justSaved = now - savedAt < 900;
  $("stage").dataset.mode = justSaved ? "saved" : recording ? "recording" : answer.moving ? "moving" : "";
  const task = recording ? `Take ${recording.takes + 1} of ${TAKES} of “${recording.label}”. ` : "";
  say("hint", (justSaved ? "Saved. " : "") + task + {
    nobody: "Nobody is seen. Face the camera, with your head and shoulders in view.",
    body: "No hand is seen. Raise your hands into the picture; more light helps.",
    hands: answer.moving ? "Watching…" : "Sign, then lower your hands.",
  }[answer.seen]);
}

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

// The next frame is taken only after the last is answered, so a slow machine drops frames.
async function stream(camera) {
  const grab = document.createElement("canvas");
  let due = performance.now(), counted = [];
  while (camera.srcObject.active) {
    const scale = Math.min(1, LONGEST_SIDE / Math.max(camera.videoWidth, camera.videoHeight));
    const size = { width: Math.round(scale * camera.videoWidth), height: Math.round(scale * camera.videoHeight) };
    if (grab.width !== size.width || grab.height !== size.height) {
      for (const canvas of [grab, $("skeleton")]) Object.assign(canvas, size);
    }
    const time = performance.now();
    grab.getContext("2d", { willReadFrequently: true }).drawImage(camera, 0, 0, grab.width, grab.height);
    // toBlob waits for an idle moment, which can take longer than a frame.
    const jpeg = Uint8Array.from(atob(grab.toDataURL("image/jpeg", 0.85).split(",")[1]), (c) => c.charCodeAt(0));
    try {
      const query = { tab, time: time / 1000, label: recording?.label ?? "", among: $("among").value };
      const answer = await ask("frame", query, jpeg);
      if (!answer.dropped) showFrame(answer);
      if (!answer.dropped && answer.version !== state.version) showState(await ask("state"));
    } catch (error) {
      complain(error);
      await sleep(1000);
    }
    counted = [...counted.filter((earlier) => time - earlier < 3000), time];
    say("rate", `${Math.round(counted.length / 3)} frames a second`);
    due = Math.max(due + 1000 / FPS, performance.now() - 1000 / FPS);
    await sleep(due - performance.now());
  }
  throw new DOMException("", "NotFoundError");
}

async function startCamera() {
  $("retry").hidden = true;
  try {
    $("camera").srcObject = await navigator.mediaDevices.getUserMedia({ video: { width: LONGEST_SIDE } });
    await $("camera").play();
    $("record").disabled = false;
    await stream($("camera"));
  } catch (error) {
    $("retry").hidden = false;
    $("record").disabled = true;
    setRecording(null);
    say("hint", error.name === "NotAllowedError"
      ? "The camera was refused. Allow it from the icon beside this page's address, then try again. You can still drop a video."
      : "No camera could be opened. Connect one, or close the program that is using it, then try again.");
  }
}

async function lookUp(file) {
  if (!file) return;
  showAnswer(`Reading ${file.name}…`, []);
  const found = await ask("look-up", { among: $("among").value }, file).finally(() => showAnswer("", []));
  heldUntil = performance.now() + 8000; // so that the camera's answers do not replace it at once
  showAnswer(found.known ? found.signs[0].label : "No sign is close. The least far:", found.signs);
  if (found.several) throw new Error("That video seems to hold several signs. `jslr spot` finds each.");
}

$("teach").onsubmit = reporting(async () => {
  const label = $("label").value.trim();
  setRecording(recording || !label ? null : { label, takes: 0 });
  $("record").focus();
});
$("relabel").onsubmit = reporting(() => edit("relabel", { label: $("new-label").value }));
$("remove").onclick = reporting(() => edit("remove"));
$("close").onclick = () => $("player").close();
$("retry").onclick = startCamera;
$("show").onchange = () => ($("camera").style.opacity = Number($("show").checked));
$("video").onchange = reporting(() => lookUp($("video").files[0]).finally(() => ($("video").value = "")));
document.ondragover = (event) => event.preventDefault();
document.ondrop = reporting((event) => lookUp(event.dataTransfer.files[0]));
document.addEventListener("keydown", (event) => event.key === "Escape" && setRecording(null));

await reporting(async () => showState(await ask("state")))();
startCamera();
