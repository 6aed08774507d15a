"""What a user of each client would write. Nothing here knows which runtime is behind it.

Each function takes the folder of prepare.py's files, sets its client up, and returns the work: a
function whose answer must be the same on every runtime, to within the client's tolerance.
"""

import pickle
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
TEXTS = ["The cat sleeps on the sofa.", "Interest rates rose again in the third quarter.", "Rain."]
SENTENCE = "A tiny runtime speaks."

CLIENTS = {}


def client(name, tolerance=1e-4):
    """Floats may differ by `tolerance` times the largest of their array. All else is exact."""
    return lambda program: CLIENTS.setdefault(name, (program, tolerance))[0]


@client("fastembed")
def embed(files):
    from fastembed import TextEmbedding

    name, folder = "sentence-transformers/all-MiniLM-L6-v2", str(files / "minilm")
    model = TextEmbedding(name, folder, specific_model_path=folder, local_files_only=True)
    return lambda: list(model.embed(TEXTS))


@client("sentence-transformers")
def encode(files):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(files / "minilm"), backend="onnx", local_files_only=True)
    return lambda: model.encode(TEXTS)


def generation(files, use_io_binding):
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    model = ORTModelForCausalLM.from_pretrained(files / "gpt2", use_io_binding=use_io_binding)
    assert model.use_io_binding == use_io_binding
    prompt = AutoTokenizer.from_pretrained(files / "gpt2")("The old ship", return_tensors="pt")
    greedily = {"max_new_tokens": 16, "do_sample": False, "pad_token_id": model.config.eos_token_id}

    def work():
        result = model.generate(
            **prompt, **greedily, output_logits=True, return_dict_in_generate=True
        )
        return result.sequences.tolist(), [step.numpy() for step in result.logits]

    return work


@client("optimum")
def generate(files):
    return generation(files, use_io_binding=False)


@client("optimum with IO binding")
def generate_in_place(files):
    return generation(files, use_io_binding=True)


@client("chromadb")
def search(files):
    import chromadb

    cache = Path.home() / ".cache/chroma/onnx_models/all-MiniLM-L6-v2"
    cache.mkdir(parents=True)
    (cache / "onnx").symlink_to(files / "minilm")
    database = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    collection = database.create_collection("texts")
    collection.add(["cat", "rates", "rain"], documents=TEXTS)

    def work():
        found = collection.query(query_texts=["a pet at rest", "inflation"], n_results=3)
        assert [ids[0] for ids in found["ids"]] == ["cat", "rates"], found
        return found["ids"], np.array(found["distances"])

    return work


@client("piper-tts", tolerance=5e-3)
def speak(files):
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(files / "piper/en_US-ljspeech-medium.onnx")
    noiseless = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: [chunk.audio_float_array for chunk in voice.synthesize(SENTENCE, noiseless)]


@client("kokoro-onnx", tolerance=0.06)
def speak_with_style(files):
    """The answer is the speech's length, its loudness, and how its energy is spread over time.

    Its samples differ on purpose: some of the vocoder's phases are pi here, as in PyTorch, and pi
    or -pi on ONNX Runtime, as its rounding falls.
    """
    import onnxruntime
    from kokoro_onnx import Kokoro

    session = onnxruntime.InferenceSession(str(files / "kokoro/model.onnx"))
    kokoro = Kokoro.from_session(session, str(files / "kokoro/voices.npz"))

    def work():
        audio, _ = kokoro.create(SENTENCE, "random", trim=False)
        energy = np.cumsum(audio.astype(float) ** 2)
        return len(audio), audio.std(), energy / energy[-1]

    return work


@client("faster-whisper")
def find_speech(files):
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    audio = np.fromfile(files / "speech/sentence.f32", np.float32)

    def work():
        spans = get_speech_timestamps(audio)
        assert len(spans) == 2, spans
        return spans, get_vad_model()(audio[: len(audio) // 512 * 512])

    return work


@client("silero-vad")
def find_speech_frame_by_frame(files):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio = torch.from_numpy(np.fromfile(files / "speech/sentence.f32", np.float32))
    models = [load_silero_vad(onnx=True, opset_version=opset) for opset in (15, 16)]

    def work():
        spans = [get_speech_timestamps(audio, model) for model in models]
        assert list(map(len, spans)) == [2, 2], spans
        return spans

    return work


@client("openwakeword", tolerance=1e-3)
def listen(files):
    from openwakeword import Model

    models = files.parent / "openwakeword/openwakeword/resources/models"
    np.random.seed(0)  # It fills its buffers with noise.
    model = Model(
        [str(models / "alexa_v0.1.onnx")],
        inference_framework="onnx",
        melspec_model_path=str(models / "melspectrogram.onnx"),
        embedding_model_path=str(models / "embedding_model.onnx"),
    )
    audio = (np.fromfile(files / "speech/alexa.f32", np.float32) * 32767).astype(np.int16)

    def work():
        scores = np.array([frame["alexa_v0.1"] for frame in model.predict_clip(audio)], float)
        assert scores[:20].max() < 0.5 < scores.max(), scores
        return scores

    return work


@client("insightface", tolerance=1e-2)
def find_faces(files):
    """An embedding is of a crop in whole grey levels, which a landmark's last digit can change."""
    from insightface.app import FaceAnalysis
    from insightface.data import get_image

    analysis = FaceAnalysis(str(files / "faces"))
    analysis.prepare(det_size=(640, 640))
    recognition = analysis.models["recognition"]
    recognition.session = pickle.loads(pickle.dumps(recognition.session))
    image = get_image("t1")

    def work():
        faces = analysis.get(image, max_num=5)
        assert len(faces) == 5
        return [(face.bbox, face.kps, face.det_score, face.embedding) for face in faces]

    return work


@client("rapidocr", tolerance=1e-3)
def read_text(files):
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    lines = ("Every valid model runs", "Invoice 2048")
    image = Image.new("RGB", (640, 200), "white")
    font = ImageFont.load_default(40)
    ImageDraw.Draw(image).multiline_text((30, 30), "\n".join(lines), "black", font, spacing=40)
    reader = RapidOCR()

    def work():
        result = reader(np.asarray(image))
        assert result.txts == lines, result.txts
        return result.boxes, np.array(result.scores)

    return work


@client("magika")
def identify(files):
    from magika import Magika

    magika = Magika()

    def work():
        results = magika.identify_paths(
            [ROOT / "tests/harness.py", ROOT / "examples/run_model_c.c"]
        )
        assert [result.output.label for result in results] == ["python", "c"], results
        return np.array([result.score for result in results])

    return work
