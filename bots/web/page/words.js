// The page's own words, and the one function that makes elements. All text enters as text nodes.

const WORDS = {
  checkpoint: ["Checkpoint", "模型"],
  beside: ["Beside", "对比"],
  nobody: ["(none)", "（不对比）"],
  clear: ["New chat", "新对话"],
  language: ["中文", "English"],
  hint: [
    "Write in English or Chinese. The conversation is kept only in this page.",
    "中文、英文都可以聊。对话只保存在这个页面里，关掉就没了。",
  ],
  message: ["Your message", "你的消息"],
  send: ["Send", "发送"],
  token: ["Token", "访问令牌"],
  unlock: ["Connect", "连接"],
  care: ["From the care check", "来自危机关怀"],
  book: ["From the answer book", "来自问答库"],
  bank: ["From the bank of replies", "来自回复库"],
  model: ["Written by the decoder", "由解码器生成"],
  unsure: ["Unsure: an all-purpose reply", "没把握：通用回复"],
  candidates: ["Candidates", "候选回复"],
  chosen: ["(chosen)", "（已选用）"],
  noCandidates: ["No other reply was considered.", "这次没有其他候选。"],
  sensible: ["Sensible", "合理"],
  specific: ["Specific", "具体"],
  likelihood: ["Likelihood per token", "每词元概率"],
  attention: ["Attention", "注意力"],
  aboutAttention: [
    "Where the decoder looks in the conversation (across) at each piece of the reply (down).",
    "解码器读到回复的每一段（纵向）时，在看对话里的哪些词（横向）。",
  ],
  noAttention: ["This checkpoint has no attention to show.", "这个模型没有可显示的注意力。"],
  offline: ["The server cannot be reached.", "连不上服务器。"],
  invalid_api_key: [
    "Enter this server's BACKCHAT_HTTP_TOKEN.",
    "请输入这台服务器的 BACKCHAT_HTTP_TOKEN。",
  ],
  rate_limit_exceeded: ["Too many messages; wait a moment.", "发得太快了，请稍等一会儿。"],
  queue_full: ["The bot is busy; try again soon.", "机器人正忙，请稍后再试。"],
  timeout: ["No answer came in time; try again.", "等待超时，请再试一次。"],
  no_worker: ["No worker is running; start backchat worker.", "还没有 worker，请先运行 backchat worker。"],
  model_not_found: ["That checkpoint is no longer offered.", "这个模型已经不可用了。"],
  model_unavailable: ["That checkpoint cannot be loaded.", "这个模型加载失败。"],
};

let chinese = false;

export const isChinese = () => chinese;

export const hasWords = (key) => Object.hasOwn(WORDS, key);

export function setLanguage(toChinese) {
  chinese = toChinese;
  document.documentElement.lang = chinese ? "zh-Hans" : "en";
  document.querySelectorAll("[data-say]").forEach(fill);
}

function fill(node) {
  const key = node.dataset.say;
  node.textContent = hasWords(key) ? WORDS[key][Number(chinese)] : key;
  return node;
}

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// An element that holds one of the phrases above, and follows a change of language.
export const phrase = (tag, key, attributes = {}) =>
  fill(element(tag, { ...attributes, "data-say": key }));
