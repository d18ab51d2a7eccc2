// Binary frames, laid out as `FrameHeader` describes.

import type { FrameHeader } from "../protocol";

/** Each series has a minimum, a mean, a maximum and a count of non-finite values. */
export const STATISTIC_COUNT = 4;

export interface Frame {
  header: FrameHeader;
  sampleSteps: Float64Array;
  /** [series][statistic][bucket] */
  buckets: Float32Array;
  /** By name, [sample][dimension] */
  samples: Map<string, Float32Array>;
}

export function decodeFrame(buffer: ArrayBuffer, seriesCount: number): Frame {
  const headerBytes = new DataView(buffer).getUint32(0, true);
  const header: FrameHeader = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, headerBytes)));
  const sampleSteps = new Float64Array(buffer, 4 + headerBytes, header.sample_count);
  let offset = 4 + headerBytes + sampleSteps.byteLength;
  const readFloats = (length: number) => {
    const values = new Float32Array(buffer, offset, length);
    offset += values.byteLength;
    return values;
  };
  const buckets = readFloats(seriesCount * STATISTIC_COUNT * header.count);
  const sizes = Object.entries(header.sample_sizes);
  const samples = new Map(sizes.map(([name, size]) => [name, readFloats(header.sample_count * size)]));
  return { header, sampleSteps, buckets, samples };
}
