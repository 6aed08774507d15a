"""Runs each client on either library, in a process of its own, and compares the answers.

The arguments are the folder of models, and one with the packages of each runtime in a subfolder.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

WORK, PACKAGES = map(Path, sys.argv[1:])


def speech():
    return np.fromfile(WORK / "speech.f32", np.float32)


def sherpa_onnx_vad():
    import sherpa_onnx

    config = sherpa_onnx.VadModelConfig()
    config.silero_vad.model = str(WORK / "silero_vad.onnx")
    detector = sherpa_onnx.VoiceActivityDetector(config)
    samples = speech()
    for start in range(0, len(samples), 512):
        detector.accept_waveform(samples[start : start + 512])
    segments = []
    while not detector.empty():
        segments.append([detector.front.start, len(detector.front.samples)])
        detector.pop()
    assert len(segments) == 2, "the sentence is spoken twice"
    return segments


def sherpa_onnx_denoiser():
    import sherpa_onnx

    config = sherpa_onnx.OfflineSpeechDenoiserConfig()
    config.model.gtcrn.model = str(WORK / "gtcrn.onnx")
    noisy = speech() + np.random.default_rng(0).normal(0, 0.02, len(speech()))
    return sherpa_onnx.OfflineSpeechDenoiser(config).run(noisy.tolist(), 16000).samples


def sherpa_onnx_synthesiser():
    import sherpa_onnx

    config = sherpa_onnx.OfflineTtsConfig()
    voice = config.model.vits
    voice.model, voice.tokens = str(WORK / "voice.onnx"), str(WORK / "tokens.txt")
    voice.noise_scale = voice.noise_scale_w = 0
    sentence = sherpa_onnx.GenerationConfig()
    sentence.phoneme_codepoints = [[ord(sound) for sound in "ˈoʊnli ðə lˈaɪbɹɛɹi hɐz tʃˈeɪndʒd"]]
    return sherpa_onnx.OfflineTts(config).generate("Only the library has changed", sentence).samples


def generate(**search):
    import onnxruntime_genai as genai

    model = genai.Model(str(WORK / "decoder"))
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=48, min_length=48, **search)
    generator = genai.Generator(model, parameters)
    generator.append_tokens([1, 17, 230, 5, 99])
    while not generator.is_done():
        generator.generate_next_token()
    tokens = generator.get_sequence(0).tolist()
    assert len(set(tokens)) > 20, tokens
    return tokens


def genai_with_a_growing_cache():
    return generate(past_present_share_buffer=False)


def genai_with_a_shared_cache():
    return generate(past_present_share_buffer=True)


def genai_beam_search():
    return generate(past_present_share_buffer=False, num_beams=3)


def cpp_program():
    folder = Path(sys.path[0])
    with open(WORK / "speech.f32") as sound:
        build, *probabilities = subprocess.check_output(
            [WORK / "program", WORK / "silero_vad.onnx"],
            stdin=sound,
            text=True,
            env={**os.environ, "LD_LIBRARY_PATH": folder / "onnxruntime/capi"},
        ).splitlines()
    assert ("onnxrun " in build) == (folder.name == "onnxrun"), build
    return [float(probability) for probability in probabilities]


CLIENTS = [
    sherpa_onnx_vad,
    sherpa_onnx_denoiser,
    sherpa_onnx_synthesiser,
    genai_with_a_growing_cache,
    genai_with_a_shared_cache,
    genai_beam_search,
    cpp_program,
]


def processor_seconds():
    usages = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def ask(client, runtime):
    sys.path.insert(0, str(PACKAGES / runtime))
    start = processor_seconds()
    answer = np.array(client())
    seconds = processor_seconds() - start
    mapped = Path("/proc/self/maps").read_text().split()
    libraries = {Path(word) for word in mapped if "/libonnxruntime.so" in word}
    assert all(path.is_relative_to(PACKAGES / runtime) for path in libraries), libraries
    assert libraries or client is cpp_program
    return answer, seconds


def in_new_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(ask, *arguments).result()


if __name__ == "__main__":
    for client in CLIENTS:
        expected, their_seconds = in_new_process(client, "onnxruntime")
        actual, our_seconds = in_new_process(client, "onnxrun")
        largest = np.abs(expected).max()
        assert largest > 0.1
        # Positions and tokens must be the same, and sound within a thousandth of its peak.
        tolerance = 1e-3 * largest if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=client.__name__)
        print(
            f"{client.__name__}: {expected.size} numbers agree within"
            f" {np.abs(actual - expected).max():.1g};"
            f" {their_seconds / our_seconds:.1f}x in processor time, with loading"
        )
