"""`ztensor.transformers.from_pretrained` gives the model that the stock call gives."""

import importlib.util
import json
import os
import shutil
import unittest
from unittest import mock

from support import Case, is_view, needs_linux
from test_remote import serve

import ztensor

HAS_TRANSFORMERS = importlib.util.find_spec("transformers") is not None
if HAS_TRANSFORMERS:
    import torch
    import transformers as tf

    from ztensor.transformers import from_pretrained

    tf.logging.set_verbosity_error()
    tf.logging.disable_progress_bar()


def tiny_llama(**settings):
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = tf.LlamaConfig(vocab_size=50, num_hidden_layers=2, **sizes, **settings)
    return tf.LlamaForCausalLM(config)


@unittest.skipUnless(HAS_TRANSFORMERS, "needs transformers")
class PretrainedTest(Case):
    def setUp(self):
        super().setUp()
        self.stock = self.folder / "stock"
        model = tiny_llama(tie_word_embeddings=True).bfloat16()
        model.generation_config.update(do_sample=True, temperature=0.3)
        model.save_pretrained(self.stock)

    def converted(self, name, **options):
        folder = self.folder / name.replace(".", "_")
        shutil.copytree(self.stock, folder, ignore=shutil.ignore_patterns("*.safetensors"))
        ztensor.torch.save_file(ztensor.torch.load_file(self.stock), folder / name, **options)
        return folder

    def assert_as_stock(self, cls, path, stock=None, **options):
        theirs = cls.from_pretrained(stock or self.stock, **options)
        ours = from_pretrained(cls, path, **options)
        self.assertIs(type(ours), type(theirs))
        self.assert_same(dict(ours.state_dict()), dict(theirs.state_dict()))
        self.assertCountEqual(dict(ours.named_parameters()), dict(theirs.named_parameters()))
        settings = [it.config.to_dict() | {"_name_or_path": ""} for it in (ours, theirs)]
        self.assertEqual(*settings)
        self.assertEqual(ours.config._attn_implementation, theirs.config._attn_implementation)
        self.assertEqual(*[getattr(it, "generation_config", None) for it in (ours, theirs)])
        self.assertFalse(ours.training)
        return ours

    def test_auto_and_concrete_classes_and_their_options(self):
        for cls in tf.AutoModelForCausalLM, tf.LlamaForCausalLM, tf.AutoModel:
            for options in [
                {},
                {"dtype": torch.float32},
                {"dtype": "float16", "attn_implementation": "eager"},
                {"use_cache": False, "pad_token_id": 3},
                {"config": tf.AutoConfig.from_pretrained(self.stock, rms_norm_eps=0.1)},
            ]:
                with self.subTest(cls.__name__, options=options):
                    model = self.assert_as_stock(cls, self.stock, **options)
                    self.assertEqual(model.name_or_path, str(self.stock))
                    self.assertEqual(model.config.name_or_path, str(self.stock))

    def test_every_format_by_its_folder_and_by_its_file(self):
        for name, options in [
            ("model.zt", {"compression": "planes"}),
            ("weights.zt", {}),
            ("model.gguf", {}),
            ("model.safetensors", {"max_shard_size": 3000}),
        ]:
            self.assert_as_stock(tf.AutoModelForCausalLM, self.converted(name, **options))
        self.assert_as_stock(tf.AutoModelForCausalLM, self.folder / "weights_zt" / "weights.zt")

    def test_variants_subfolders_and_torch_files(self):
        other = tiny_llama(tie_word_embeddings=True)
        other.save_pretrained(self.stock / "below")
        other.save_pretrained(self.stock, variant="fp32")
        torch.save(
            tiny_llama(tie_word_embeddings=True).state_dict(), self.stock / "pytorch_model.bin"
        )
        for options in {}, {"variant": "fp32"}, {"subfolder": "below"}, {"use_safetensors": False}:
            self.assert_as_stock(tf.AutoModelForCausalLM, self.stock, **options)
        with self.assertRaisesRegex(OSError, "model.other.safetensors"):
            from_pretrained(tf.AutoModel, self.stock, variant="other")

    def test_settings_that_a_folder_lacks(self):
        (self.stock / "generation_config.json").unlink()
        settings = json.loads((self.stock / "config.json").read_text())
        del settings["dtype"]
        (self.stock / "config.json").write_text(json.dumps(settings | {"num_beams": 3}))
        self.assert_as_stock(tf.AutoModelForCausalLM, self.stock)

    def test_a_generation_config_with_idle_settings_can_be_saved_back(self):
        (self.stock / "generation_config.json").write_text('{"temperature": 0.3}')
        from_pretrained(tf.AutoModelForCausalLM, self.stock).save_pretrained(self.folder / "again")
        self.assertEqual(
            tf.GenerationConfig.from_pretrained(self.folder / "again").temperature, 0.3
        )

    def test_layers_that_stay_in_float32_lose_no_bits(self):
        config = tf.T5Config(vocab_size=40, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
        tf.T5ForConditionalGeneration(config).save_pretrained(path := self.folder / "t5")
        model = self.assert_as_stock(tf.AutoModelForSeq2SeqLM, path, path, dtype=torch.float16)
        self.assertEqual({it.dtype for it in model.parameters()}, {torch.float16, torch.float32})

    @unittest.skipUnless(importlib.util.find_spec("accelerate"), "needs accelerate")
    def test_device_maps(self):
        for device_map in "cpu", "auto":
            self.assert_as_stock(tf.AutoModelForCausalLM, self.stock, device_map=device_map)
        tiny_llama().save_pretrained(self.stock)
        options = {"device_map": {"model": "cpu", "lm_head": "disk"}, "offload_folder": self.folder}
        ours = from_pretrained(tf.AutoModelForCausalLM, self.converted("model.zt"), **options)
        theirs, tokens = tf.AutoModelForCausalLM.from_pretrained(self.stock), torch.tensor([[1, 2]])
        self.assertEqual(ours.hf_device_map, options["device_map"])
        self.assert_same(ours(tokens).logits, theirs(tokens).logits)

    @needs_linux
    def test_parameters_own_their_memory_unless_views_are_asked_for(self):
        for copy in True, False:
            model = from_pretrained(tf.AutoModel, self.stock, copy=copy)
            self.assertEqual({is_view(it) for it in model.parameters()}, {not copy})

    def test_urls(self):
        url = f"{serve(self)}/{self.converted('model.zt', compression='planes').name}"
        for given in url, f"{url}/", f"{url}/model.zt?signature=secret":
            model = self.assert_as_stock(tf.AutoModelForCausalLM, given)
            self.assertEqual(model.config.name_or_path.rstrip("/"), url)
        with self.assertRaisesRegex(ValueError, "`revision` is for a hub name"):
            from_pretrained(tf.AutoModel, url, revision="v1")
        with self.assertRaisesRegex(FileNotFoundError, "none has no config.json"):
            from_pretrained(tf.AutoModel, f"{url}/none")

    def test_a_bucket_that_refuses_the_files_which_it_lacks(self):
        url = f"{serve(self)}/{self.converted('model.zt').name}"
        self.server.absent_status = 403
        self.assert_as_stock(tf.AutoModelForCausalLM, url)
        for missing, named in ("none", "config.json"), ("other.zt", "other.zt"):
            with self.assertRaisesRegex(PermissionError, named):
                from_pretrained(tf.AutoModel, f"{url}/{missing}")

    def test_weights_for_another_device_are_not_read_whole(self):
        given = []

        def note(*_, state_dict, **__):
            given.append({type(it) for it in state_dict.values()})
            raise InterruptedError

        self.enterContext(mock.patch.object(tf.LlamaModel, "from_pretrained", note))
        for default, device_map in ("cpu", None), ("cpu", 0), ("meta", None):
            with self.assertRaises(InterruptedError), torch.device(default):
                from_pretrained(tf.LlamaModel, self.stock, device_map=device_map)
        self.assertEqual(given, [{torch.Tensor}, {ztensor.TensorSlice}, {ztensor.TensorSlice}])

    def test_a_name_in_the_cache_of_the_hub(self):
        repository, commit = self.folder / "cache" / "models--me--tiny", "a" * 40
        shutil.copytree(self.stock, repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(commit)
        options = {"cache_dir": repository.parent, "local_files_only": True}
        model = self.assert_as_stock(tf.AutoModelForCausalLM, "me/tiny", "me/tiny", **options)
        self.assertEqual(model.name_or_path, "me/tiny")

    def test_the_code_of_a_model_runs_only_if_it_is_trusted(self):
        (self.stock / "mine.py").write_text(
            "import transformers\nclass Mine(transformers.LlamaModel):\n    pass\n"
        )
        settings = json.loads((self.stock / "config.json").read_text())
        settings["auto_map"] = {"AutoModel": "mine.Mine"}
        (self.stock / "config.json").write_text(json.dumps(settings))
        program = """
            import transformers, ztensor.transformers
            for trust in None, True:
                load = ztensor.transformers.from_pretrained
                print(type(load(transformers.AutoModel, "stock", trust_remote_code=trust)).__name__)
        """
        env = os.environ | {"HF_MODULES_CACHE": str(self.folder / "modules")}
        self.assertEqual(self.run_python(program, env=env).split(), ["LlamaModel", "Mine"])

    def test_what_cannot_be_honoured_is_refused_by_name(self):
        for option in "gguf_file", "adapter_name", "state_dict":
            with self.assertRaisesRegex(ValueError, f"`{option}` cannot be honoured"):
                from_pretrained(tf.AutoModel, self.stock, **{option: "x"})

    def test_weights_under_other_names_give_no_random_model(self):
        folder = self.converted("model.zt")
        ztensor.torch.save_file({"blk.0.attn_q.weight": torch.ones(16, 16)}, folder / "model.zt")
        with self.assertRaisesRegex(ztensor.ZTensorError, "model.zt lacks most weights of Llama"):
            from_pretrained(tf.AutoModel, folder)
        _, info = from_pretrained(
            tf.AutoModelForTokenClassification, self.stock, output_loading_info=True
        )
        self.assertCountEqual(info["missing_keys"], ["score.weight", "score.bias"])
