"""The scenario `startup`, on a tiny model that is made here. ZTBENCH names the runner."""

import importlib.util
import unittest

from test_own_loader import QUICK, Project

ONCE = ["--runs", "1", "--cache", "warm", *QUICK]


@unittest.skipUnless(importlib.util.find_spec("transformers"), "needs transformers")
class StartupTest(Project):
    def setUp(self):
        super().setUp()
        import transformers

        del self.env["PYTHONPATH"]
        sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": 64}
        config = transformers.LlamaConfig(
            num_hidden_layers=1, num_attention_heads=2, tie_word_embeddings=True, **sizes
        )
        transformers.LlamaForCausalLM(config).save_pretrained(self.folder / "model")
        self.startup = ["run", "--scenario", "startup", "--model", "model", *ONCE]

    def test_each_way_is_timed_in_three_parts_against_stock_transformers(self):
        self.ztbench(*self.startup)
        rows = self.rows()
        ways = ["", "_prefetch", "_zt", "_runai"]
        self.assertCountEqual(rows, [f"py_transformers{way}" for way in ways])
        for row in rows.values():
            self.assertEqual((row["Status"], row["Baseline"]), ("ok", "py_transformers (torch)"))
            imports, first_pass = float(row["OpenSeconds"]), float(row["TouchSeconds"])
            self.assertLess(imports + first_pass, float(row["ReadSeconds"]))

    def test_imports_without_bytecode_are_noted(self):
        self.env |= {"PYTHONPYCACHEPREFIX": str(self.temporary), "PYTHONDONTWRITEBYTECODE": "1"}
        self.ztbench(*self.startup, "--formats", "py_transformers")
        self.assertIn("has no bytecode", self.rows()["py_transformers"]["Note"])

    def test_a_cast_model_is_verified(self):
        self.ztbench(*self.startup, "--cast", "bf16", "--formats", "py_transformers_zt")
        self.assertIn("dtype=torch.bfloat16", self.rows()["py_transformers_zt"]["Call"])

    def test_a_parameter_that_the_checkpoint_lacks_fails_the_row(self):
        config = self.folder / "model/config.json"
        config.write_text(config.read_text().replace('embeddings": true', 'embeddings": false'))
        said = self.ztbench(*self.startup, "--formats", "py_transformers", status=1)
        self.assertIn("`lm_head.weight` equals no tensor of the checkpoint", said)
