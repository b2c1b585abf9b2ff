// CommonJS, so that NODE_PATH can name the folder that the linter is installed in.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  {
    files: ["assets/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      ...js.configs.recommended.rules,
      eqeqeq: "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Build elements with h(), so that text stays text.",
        })),
      ],
    },
  },
];
